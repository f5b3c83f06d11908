//! Lets a test that was started as root go on as an ordinary user, for whom file modes count.

#[cfg(target_os = "linux")]
pub use linux::OrdinaryUser;

/// Elsewhere, tests are not run as root.
#[cfg(not(target_os = "linux"))]
pub struct OrdinaryUser;

#[cfg(not(target_os = "linux"))]
impl OrdinaryUser {
    pub fn for_this_thread() -> OrdinaryUser {
        OrdinaryUser
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use rustix::process::{Gid, Uid, geteuid};
    use rustix::thread::{set_thread_res_gid, set_thread_res_uid};

    const NOBODY: u32 = 65534;

    /// Linux keeps ids for each thread, so other tests are not affected. Root's return on a drop.
    pub struct OrdinaryUser {
        was_root: bool,
    }

    impl OrdinaryUser {
        pub fn for_this_thread() -> OrdinaryUser {
            let was_root = geteuid().is_root();
            if was_root {
                // The saved ids stay root's. A child process loses them when it starts a program.
                let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
                set_thread_res_gid(gid, gid, Gid::ROOT).unwrap();
                set_thread_res_uid(uid, uid, Uid::ROOT).unwrap();
            }
            OrdinaryUser { was_root }
        }
    }

    impl Drop for OrdinaryUser {
        fn drop(&mut self) {
            if self.was_root {
                set_thread_res_uid(Uid::ROOT, Uid::ROOT, Uid::ROOT).unwrap();
                set_thread_res_gid(Gid::ROOT, Gid::ROOT, Gid::ROOT).unwrap();
            }
        }
    }
}
