//! The `~` of a path. A shell leaves it alone in `--dir=~/x` and in quotes.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, mem, ptr};

/// `path`, with a leading `~` or `~user` replaced by that home folder, if there is one.
pub fn expand_home(path: PathBuf) -> PathBuf {
    let mut parts = path.components();
    let user = parts.next().and_then(|first| first.as_os_str().as_bytes().strip_prefix(b"~"));
    let home = user.and_then(|user| if user.is_empty() { env::home_dir() } else { home_of(user) });
    match home {
        Some(home) => home.components().chain(parts).collect(),
        None => path,
    }
}

fn home_of(user: &[u8]) -> Option<PathBuf> {
    let (user, mut text, mut found) =
        (CString::new(user).ok()?, vec![0; 16 << 10], ptr::null_mut());
    // SAFETY: zeros are a valid `passwd`. If the call finds one, its strings lie in `text`.
    let home = unsafe {
        let mut entry = mem::zeroed();
        libc::getpwnam_r(user.as_ptr(), &mut entry, text.as_mut_ptr(), text.len(), &mut found);
        CStr::from_ptr(found.as_ref()?.pw_dir)
    };
    Some(Path::new(OsStr::from_bytes(home.to_bytes())).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leading_tilde_is_a_home() {
        let (expand, home) = (|path: &str| expand_home(path.into()), env::home_dir().unwrap());
        assert_eq!(expand("~"), home);
        assert_eq!(expand("~/a/~"), home.join("a/~"));
        assert_eq!(expand("~root/a"), Path::new("/root/a"));
        for path in ["", "./~/a", "a/~", "~no-such-user/a"] {
            assert_eq!(expand(path), Path::new(path));
        }
    }
}
