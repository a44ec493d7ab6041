//! What lint could not judge, and why.

/// A file that was not checked, or only in part.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Skipped {
    /// Why the file was skipped.
    pub reason: SkipReason,
    /// The file, as it was named.
    pub file: String,
}

/// Why a file was not checked in full. The `Display` text tells the user how to check the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[non_exhaustive]
pub enum SkipReason {
    /// A template, of which only the fixed parts are checked.
    #[strum(
        to_string = "only the fixed parts of templates are checked; for the rest, pipe in what they render, as in \
                         `helm template CHART | bootproof lint`"
    )]
    Template,
    /// A template whose structure depends on its values.
    #[strum(to_string = "some templates cannot be read without their values; pipe in what they render")]
    UnreadableTemplate,
    /// A kustomization that names a URL, or a file that is not there.
    #[strum(to_string = "a kustomization with a remote or missing part is not rendered; pipe in `kustomize build DIR`")]
    NotLocal,
    /// A kustomization with a chart, a plugin or an unknown field.
    #[strum(to_string = "a kustomization with a chart, a plugin or an unknown field is not rendered; pipe in \
                         `kustomize build DIR`")]
    NeedsPlugin,
    /// A kustomization, on a machine without kubectl.
    #[strum(
        to_string = "kustomizations are not rendered without kubectl; install it, or pipe in `kustomize build DIR`"
    )]
    NoKubectl,
    /// A kustomization that kubectl did not build.
    #[strum(to_string = "`kubectl kustomize DIR` failed or took over a minute; run it to see why")]
    BuildFailed,
    /// An object that a kustomization which was not rendered may change.
    #[strum(to_string = "objects that an unrendered kustomization may change are not checked")]
    MayBePatched,
    /// A patch that no rendered kustomization applies.
    #[strum(to_string = "a patch is not a whole object, and is checked only through a rendered kustomization")]
    Patch,
    /// A document in syntax that kubectl reads, and that YAML 1.2 forbids.
    #[strum(to_string = "a document in syntax that YAML 1.2 forbids is not checked; pipe in the output of \
                         `kubectl create --dry-run=client -o yaml -f FILE`")]
    OlderSyntax,
    /// A file with no Kubernetes object.
    #[strum(to_string = "files with no Kubernetes object are passed over")]
    NoObject,
}
