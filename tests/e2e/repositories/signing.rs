//! Where the user signs, all that lands is signed.

use crate::support::write_program;
use crate::support::{Project, assert_has, task};

const SIGNS: &str = r"cat > /dev/null
    test ! -e $OUTSIDE/locked || { echo 'the key is locked' >&2; exit 1; }
    printf '\n[GNUPG:] SIG_CREATED D\n' >&2
    printf '%s\n' '-----BEGIN PGP SIGNATURE-----' stub '-----END PGP SIGNATURE-----'";

fn signed_by(signer: &str) -> Project {
    let project = Project::simple();
    write_program(&project.outside("signer"), signer);
    project.sh("git config commit.gpgSign true; git config gpg.program $OUTSIDE/signer");
    project
}

#[test]
fn a_key_that_fails_during_a_run_holds_the_landing_until_it_signs_again() {
    let project = signed_by(SIGNS);
    project.run_tasks(&[task("a", "touch a $OUTSIDE/locked")], &[]).exits(1).says(&["sign"]);
    assert!(project.landed().is_empty());

    project.sh("rm ../locked");
    project.pleach(&["resume"]).exits(0);
    assert_has(&project.git("cat-file commit main"), &["gpgsig -----BEGIN PGP", "Pleach-Task: a"]);
}

#[test]
fn a_signer_that_fails_or_hangs_stops_the_run_before_any_agent() {
    for (signer, words) in [("exit 1", "failed to sign"), ("sleep 600", "did not answer in time")] {
        let project = signed_by(signer);
        project.run_tasks(&[task("a", "touch a")], &[]).exits(2).says(&["commit.gpgSign", words]);
        assert_eq!(project.prompts("a"), "");
    }
}
