//! The control plane's programs: from `KUBEBUILDER_ASSETS`, from the cache, or from conda-forge.

mod cache;
mod download;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

pub(crate) use self::cache::{CacheWriter, cache, progress_bar};

const ASSETS_VARIABLE: &str = "KUBEBUILDER_ASSETS";

/// A conda-forge package for linux-64, pinned by file and digest.
#[derive(Clone, Copy, Debug)]
pub struct Package {
    file: &'static str,
    sha256: &'static str,
    /// The only files that are kept.
    programs: &'static [&'static str],
}

const KUBERNETES_SERVER: Package = Package {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    programs: &["kube-apiserver", "kube-controller-manager", "kube-scheduler"],
};
const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["etcd"],
};
/// kubectl, which only tests need.
pub const KUBERNETES_CLIENT: Package = Package {
    file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    programs: &["kubectl"],
};

/// Where the control plane's programs are.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Programs {
    /// etcd.
    pub etcd: PathBuf,
    /// kube-apiserver.
    pub apiserver: PathBuf,
    /// kube-controller-manager.
    pub controller_manager: PathBuf,
}

impl Programs {
    /// Finds the three programs, and downloads any that are missing.
    pub async fn obtain() -> Result<Self> {
        let (etcd, apiserver) = tokio::try_join!(ETCD.obtain("etcd"), KUBERNETES_SERVER.obtain("kube-apiserver"))?;
        Ok(Self { etcd, apiserver, controller_manager: KUBERNETES_SERVER.obtain("kube-controller-manager").await? })
    }

    /// Checks that [`Programs::obtain`] can find or download each program, without downloading.
    pub(crate) fn check() -> Result<()> {
        if let Some(folder) = assets_folder().filter(|folder| !folder.is_dir()) {
            bail!(
                "{ASSETS_VARIABLE} names {}, which is not a folder: correct it, or unset it to let bootproof \
                 download etcd and Kubernetes",
                folder.display()
            );
        }
        let missing: Vec<_> = ["etcd", "kube-apiserver", "kube-controller-manager"]
            .into_iter()
            .filter(|program| supplied(program).is_none())
            .collect();
        if !missing.is_empty() && !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            bail!(
                "bootproof has pinned downloads only for Linux on x86-64: put {} in a folder, and name it in \
                 {ASSETS_VARIABLE}",
                missing.join(", ")
            );
        }
        Ok(())
    }
}

impl Package {
    /// The path of one of the package's programs. Each is looked up separately, because envtest's assets have no
    /// controller manager.
    pub async fn obtain(self, program: &str) -> Result<PathBuf> {
        if let Some(path) = supplied(program) {
            return Ok(path);
        }
        let folder = self.folder_in(&cache()?);
        if !self.is_in(&folder) {
            download::fetch(self, &download::channel()?, &folder).await.with_context(|| {
                format!(
                    "cannot get {program}; without a network, put it in a folder and name that in {ASSETS_VARIABLE}"
                )
            })?;
        }
        Ok(folder.join(program))
    }

    fn folder_in(self, cache: &Path) -> PathBuf {
        cache.join(self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2"))
    }

    fn is_in(self, folder: &Path) -> bool {
        self.programs.iter().all(|program| folder.join(program).is_file())
    }
}

fn assets_folder() -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(ASSETS_VARIABLE)?).ok()
}

fn supplied(program: &str) -> Option<PathBuf> {
    Some(assets_folder()?.join(program)).filter(|path| path.is_file())
}
