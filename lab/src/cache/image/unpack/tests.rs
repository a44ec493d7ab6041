use std::io::Write;
use std::os::unix::fs::MetadataExt;

use proptest::prelude::*;
use tar::EntryType;

use super::*;

/// Makes a layer from entries separated by `;`. An entry is `FOLDER/`, `FILE=TEXT`, `SYMLINK->TARGET`,
/// `HARDLINK=>TARGET` or `DEVICE!`, optionally followed by a space and an octal mode. Nothing about a name is checked.
pub(in crate::cache::image) fn layer(entries: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for entry in entries.split(';').map(str::trim) {
        let (entry, mode) = entry.split_once(' ').unwrap_or((entry, "644"));
        let marks =
            [("->", EntryType::Symlink), ("=>", EntryType::Link), ("=", EntryType::Regular), ("!", EntryType::Char)];
        let marked = marks.into_iter().find_map(|(mark, kind)| Some((entry.split_once(mark)?, kind)));
        let ((name, rest), kind) = marked.unwrap_or(((entry, ""), EntryType::Directory));
        let (content, target) = if kind.is_file() { (rest, "") } else { ("", rest) };
        archive.append_pax_extensions([("path", name.as_bytes()), ("linkpath", target.as_bytes())]).unwrap();
        let mut header = tar::Header::new_ustar();
        header.set_entry_type(kind);
        header.set_mode(u32::from_str_radix(mode, 8).unwrap());
        header.set_size(content.len() as u64);
        header.set_mtime(1_000_000);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

/// Everything under a folder, in the notation of [`layer`].
pub(in crate::cache::image) fn listing(root: &Path) -> String {
    let (mut found, mut pending) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = pending.pop() {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.strip_prefix(root).unwrap().display().to_string();
            found.push(match std::fs::read_link(&path) {
                Ok(target) => format!("{name}->{}", target.display()),
                Err(_) if path.is_file() => format!("{name}={}", std::fs::read_to_string(path).unwrap()),
                Err(_) => {
                    pending.push(path);
                    format!("{name}/")
                }
            });
        }
    }
    found.sort();
    found.join("; ")
}

/// Unpacks into `folder/root`, with a size limit of 1 MiB.
fn unpack_in(folder: &Path, layers: &[Vec<u8>]) -> Result<PathBuf> {
    let files = tempfile::tempdir()?;
    let paths: Vec<_> = (0..layers.len()).map(|index| files.path().join(index.to_string())).collect();
    paths.iter().zip(layers).try_for_each(|(path, layer)| std::fs::write(path, layer))?;
    let unpacker = Unpacker { size_limit: 1 << 20, stop: CancellationToken::new(), bar: ProgressBar::hidden() };
    unpacker.unpack(&paths, &folder.join("root")).map(|()| folder.join("root"))
}

fn unpacked(layers: &[Vec<u8>]) -> Result<String> {
    let folder = tempfile::tempdir()?;
    Ok(listing(&unpack_in(folder.path(), layers)?))
}

#[test]
fn an_upper_layer_changes_a_lower_one_as_in_a_container() {
    for (lower, upper, expected) in [
        ("./; ./a=1; /b/c=2", "/; a=3", "a=3; b/; b/c=2"),
        ("a=1; d/e/f=2; g=3", ".wh.a=; .wh.d=; .wh.none=; no/.wh.x=; g/.wh.x=", "g=3"),
        ("a=1", "a=2; .wh.a=", "a=2"),
        ("d/old=1; d/e/old=2; f=3", "d/.wh..wh..opq=; d/e/new=4", "d/; d/e/; d/e/new=4; f=3"),
        ("d/old=1; d/e/old=2; f=3", "d/e/new=4; d/.wh..wh..opq=", "d/; d/e/; d/e/new=4; f=3"),
        ("a=1; d/b=2", "c=3; .wh..wh..opq=", "c=3"),
        ("a/b=1; c=2; e->a", "a=3; c/; e/", "a=3; c/; e/"),
        ("d/a=1", "d/", "d/; d/a=1"),
        ("a=1; b=>a; c=>/a", "a=2; d=>./b", "a=2; b=1; c=1; d=1"),
        ("a=1; b->a", "b=2", "a=1; b=2"),
        ("d/a=1; l->d", ".wh.l=", "d/; d/a=1"),
        ("u/old=1; d/l->/u", "d/l/new=2; d/l/.wh.old=; h=>d/l/new", "d/; d/l->/u; h=2; u/; u/new=2"),
        ("up->../..", "up/a=1", "a=1; up->../.."),
        ("d/ 555; d/a=1 444; d/b=2 000", "d/a=3; d/.wh.b=; d/c=4", "d/; d/a=3; d/c=4"),
        ("dev/null=1", "dev/null!", "dev/"),
    ] {
        assert_eq!(unpacked(&[layer(lower), layer(upper)]).unwrap(), expected, "{upper} over {lower}");
    }
}

#[test]
fn modes_are_plain_and_times_and_hard_links_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let root = unpack_in(folder.path(), &[layer("d/ 500; su=1 6700; shadow=2 000; tmp/ 1777; link=>su")]).unwrap();
    let of = |name| root.join(name).metadata().unwrap();
    assert_eq!(["d", "su", "shadow", "tmp"].map(|name| of(name).mode() & 0o7777), [0o755, 0o755, 0o644, 0o755]);
    assert_eq!((of("su").mtime(), of("su").ino()), (1_000_000, of("link").ino()));
}

#[test]
fn layers_may_be_gzip_zstd_empty_or_unpadded() {
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let zstd = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    let (a, b, c) = (layer("a=1"), layer("b=2"), layer("c=3"));
    let layers = [
        [gzip(&a[..700]), gzip(&a[700..])].concat(),
        [b"\x50\x2a\x4d\x18\0\0\0\0".to_vec(), zstd(&b[..700]), zstd(&b[700..])].concat(),
        c[..3 * 512 + 1].to_vec(),
        zstd(&layer("d=4")),
        Vec::new(),
    ];
    assert_eq!(unpacked(&layers).unwrap(), "a=1; b=2; c=3; d=4");
}

#[test]
fn an_invalid_or_oversized_layer_is_refused_with_its_cause() {
    for (layer, cause) in [
        (layer("../a=1"), "could leave the image"),
        (layer("a=>../a"), "could leave the image"),
        (layer("a=>missing"), "its entry \"a\" is invalid"),
        (layer("d/; d/.wh...="), "a whiteout must name a file"),
        (layer("a->b; b->a; a/c=1"), "loop"),
        (layer("a=12345")[..3 * 512 + 2].to_vec(), "ends within it"),
        (b"<html>".repeat(200), "not a tar archive"),
        (layer(&format!("{}=1", "a".repeat(5 << 20))), "a header is too long"),
        (layer(&format!("a={}", "1".repeat(2 << 20))), "more than the limit"),
        (layer(&["a="; 300].join(";")), "more than the limit"),
    ] {
        let error = format!("{:#}", unpacked(&[layer]).unwrap_err());
        assert!(error.starts_with("layer 1 of 1: ") && error.contains(cause), "{error}");
    }
}

/// Unpacks beside the folder `out`, whose absolute path replaces `OUT`, and checks that only the root is touched.
fn assert_stays_inside(layers: &[String]) {
    let folder = tempfile::tempdir().unwrap();
    // The root is deep enough that even a faulty unpacker would stay within the temporary folder.
    let parent = folder.path().join("1/2/3/4/5/6/7/8");
    let (out, file) = (parent.join("out"), parent.join("out/file"));
    std::fs::create_dir_all(&out).unwrap();
    std::fs::write(&file, "kept").unwrap();
    let state = || {
        let of = |path: &PathBuf| path.metadata().map(|it| (it.mode(), it.nlink(), it.mtime())).ok();
        (listing(folder.path()), of(&out), of(&file))
    };
    let before = state();
    let archives: Vec<_> = layers.iter().map(|entries| layer(&entries.replace("OUT", out.to_str().unwrap()))).collect();
    let _ = unpack_in(&parent, &archives);
    assert_eq!(file.metadata().unwrap().nlink(), 1, "{layers:?}");
    std::fs::remove_dir_all(parent.join("root")).unwrap();
    assert_eq!(state(), before, "{layers:?}");
}

#[test]
fn no_entry_reaches_outside_through_a_name_or_a_link() {
    let changes =
        ["X/file=new", "X/new=1", "X/new/", "X/ 777", "X/.wh.file=", "X/.wh..wh..opq=", "h=>X/file", "X/l->a"];
    for (link, way) in
        [("a=1", "OUT"), ("a=1", "../out"), ("l->OUT", "l"), ("l->../out", "l"), ("k->..; l->k/out", "l")]
    {
        for change in changes.map(|change| change.replace('X', way)) {
            assert_stays_inside(&[format!("{link}; {change}")]);
            assert_stays_inside(&[link.into(), change]);
        }
    }
    for change in ["l=new 777", "h=>l; h=new", ".wh.l=", ".wh..=", ".wh...="] {
        assert_stays_inside(&["l->OUT/file".into(), change.into()]);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_mix_of_entries_reaches_outside(
        layers in prop::collection::vec(
            prop::collection::vec(
                r"([ab]/){0,2}(a|b|out|file|\.wh\.(a|out|file|\.wh\.\.opq))(/|=x|[-=]>(OUT|\.\.|a|b)(/out|/file)?)",
                1..5,
            ),
            1..3,
        )
    ) {
        assert_stays_inside(&Vec::from_iter(layers.iter().map(|entries| entries.join(";"))));
    }
}
