//! Where the user's toolchains and credentials are.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::runner::Variables;

/// Where toolchains install themselves, in the home folder.
pub const TOOLCHAINS: &str = ".asdf .bun/bin .cargo/bin .conda/envs .deno/bin .fnm .local/bin \
    .local/lib .local/pipx .local/share/fnm .local/share/mise .local/share/pipx \
    .local/share/pnpm/global .local/share/uv/python .local/share/uv/tools .nodenv .nvm .pyenv \
    .rbenv .rustup .sdkman .tool-versions .volta anaconda3 go/bin miniconda3 miniforge3";

/// Variables that list folders of programs and libraries.
const TOOLCHAIN_VARIABLES: &str = "ASDF_DATA_DIR ASDF_DIR CONDA_PREFIX GOROOT JAVA_HOME \
    LD_LIBRARY_PATH MISE_DATA_DIR NODE_PATH NVM_DIR PYENV_ROOT PYTHONPATH RUSTUP_HOME VOLTA_HOME";

/// A folder that holds one of these beside its programs is a toolchain as a whole.
const TOOLCHAIN_SIGNS: &str =
    "Cellar conda-meta lib/modules lib/node_modules lib/rustlib libexec pkg/tool pyvenv.cfg";

/// Programs on the PATH that are often links into their toolchain.
const LINKED_PROGRAMS: &str = "cargo claude codex go java node npm opencode pnpm python3 uv yarn";

const CERTIFICATE_VARIABLES: &str = "CARGO_HTTP_CAINFO CURL_CA_BUNDLE GIT_SSL_CAINFO \
    NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS PIP_CERT REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE \
    npm_config_cafile";

/// From the home folder. These stay hidden when a folder above them is let in.
const CREDENTIALS: &str = ".aws .azure .cargo/credentials .cargo/credentials.toml \
    .claude/.credentials.json .codex/auth.json .config/gcloud .config/gh .config/pleach .docker \
    .git-credentials .gnupg .kube .local/share/keyrings .netrc .npmrc .pgpass .pypirc .ssh \
    /etc/gshadow /etc/gshadow- /etc/shadow /etc/shadow- /etc/ssh/ssh_host_ecdsa_key \
    /etc/ssh/ssh_host_ed25519_key /etc/ssh/ssh_host_rsa_key /etc/ssl/private";

const CREDENTIAL_VARIABLES: &str = "AWS_CONFIG_FILE DOCKER_CONFIG GNUPGHOME KUBECONFIG NETRC";

pub struct Machine {
    variables: Variables,
}

impl Machine {
    pub fn new(variables: Variables) -> Machine {
        Machine { variables }
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.named_by("HOME").next().or_else(std::env::home_dir)
    }

    /// A path in the home folder, or wherever the user's variables have moved it.
    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        let moved = [(".cargo/", "CARGO_HOME"), (".config/", "XDG_CONFIG_HOME")];
        let moved = moved.iter().find_map(|(folder, variable)| {
            Some(self.named_by(variable).next()?.join(path.strip_prefix(folder)?))
        });
        moved.or_else(|| Some(self.home()?.join(path)))
    }

    pub fn toolchains(&self) -> Vec<PathBuf> {
        let mut folders: Vec<PathBuf> = self.named_by("PATH").collect();
        let linked = |folder: &PathBuf| -> Vec<PathBuf> {
            let programs = LINKED_PROGRAMS.split(' ').map(|name| folder.join(name));
            programs.filter_map(|program| program.canonicalize().ok()).collect()
        };
        let programs: Vec<PathBuf> = folders.iter().flat_map(linked).collect();
        let beside = folders.iter().map(PathBuf::as_path);
        let beside = beside.chain(programs.iter().filter_map(|program| program.parent()));
        let whole: Vec<PathBuf> = beside.filter_map(toolchain_around).collect();
        folders.extend(whole.into_iter().chain(programs));
        folders.extend(self.named_by(TOOLCHAIN_VARIABLES));
        folders.extend(TOOLCHAINS.split(' ').filter_map(|path| self.in_home(path)));
        folders
    }

    pub fn certificates(&self) -> impl Iterator<Item = PathBuf> {
        self.named_by(CERTIFICATE_VARIABLES)
    }

    /// Those that the user can read. The others need no hiding.
    pub fn credentials(&self) -> impl Iterator<Item = PathBuf> {
        let known = CREDENTIALS.split(' ').filter_map(|path| self.in_home(path));
        let all = known.chain(self.named_by(CREDENTIAL_VARIABLES));
        all.filter(|path| rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok())
            .filter(|path| path.is_file() || path.is_dir())
    }

    /// The absolute paths that any of these variables list.
    fn named_by(&self, names: &str) -> impl Iterator<Item = PathBuf> {
        let values = names.split(' ').filter_map(|name| self.variables.get(OsStr::new(name)));
        values.flat_map(std::env::split_paths).filter(|path| path.is_absolute())
    }
}

fn toolchain_around(programs: &Path) -> Option<PathBuf> {
    // `~/.local` can look like one, but holds every application's data.
    let folder = programs.parent().filter(|folder| !folder.ends_with(".local"))?;
    TOOLCHAIN_SIGNS.split(' ').any(|sign| folder.join(sign).exists()).then(|| folder.to_owned())
}

/// The pleach binary, or what has replaced it since this process started.
pub fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.as_os_str().as_bytes().strip_suffix(b" (deleted)");
    Ok(replaced.map_or(path.as_os_str(), OsStr::from_bytes).into())
}
