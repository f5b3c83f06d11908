//! Finds the user's toolchains and credentials on the host.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::runner::Variables;

/// Where toolchains install themselves, in the home folder.
pub const TOOLCHAINS: &str = ".asdf .bun/bin .cargo/bin .conda/envs .deno/bin .fnm .gem/ruby .local/bin .local/share/gem .rubies .rvm \
    .local/lib .local/pipx .local/share/fnm .local/share/mise .local/share/pipx \
    .local/share/pnpm/global .local/share/uv/python .local/share/uv/tools .nodenv .nvm .pyenv \
    .rbenv .rustup .sdkman .tool-versions .volta anaconda3 go/bin miniconda3 miniforge3";

/// Variables that list folders of programs and libraries.
const TOOLCHAIN_VARIABLES: &str = "ASDF_DATA_DIR ASDF_DIR CONDA_PREFIX GEM_HOME GEM_PATH GOROOT GRADLE_HOME MAVEN_HOME JAVA_HOME \
    LD_LIBRARY_PATH MISE_DATA_DIR NODE_PATH NVM_DIR PYENV_ROOT PYTHONPATH RUSTUP_HOME VOLTA_HOME";

/// A folder that has one of these beside its `bin` is the root of a toolchain.
const TOOLCHAIN_MARKERS: &str = "Cellar bin/m2.conf conda-meta lib/plugins lib/ruby share/cmake lib/modules lib/node_modules lib/rustlib libexec pkg/tool pyvenv.cfg";

/// Programs on the PATH that are often links into their toolchain.
const LINKED_PROGRAMS: &str = "bun cargo claude cmake codex go gradle java meson mvn node npm \
    opencode pnpm python3 ruby uv yarn";

const CERTIFICATE_VARIABLES: &str = "CARGO_HTTP_CAINFO CURL_CA_BUNDLE GIT_SSL_CAINFO \
    NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS PIP_CERT REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE \
    npm_config_cafile";

/// Credentials stay hidden even when a folder above them is allowed. Relative paths start at home.
const CREDENTIALS: &str = ".aws .azure .cargo/credentials .cargo/credentials.toml \
    .claude/.credentials.json .codex/auth.json .config/gcloud .config/gh .config/pleach .docker \
    .git-credentials .gnupg .kube .local/share/keyrings .netrc .npmrc .pgpass .pypirc .ssh \
    /etc/gshadow /etc/gshadow- /etc/shadow /etc/shadow- /etc/ssh/ssh_host_ecdsa_key \
    /etc/ssh/ssh_host_ed25519_key /etc/ssh/ssh_host_rsa_key /etc/ssl/private";

const CREDENTIAL_VARIABLES: &str = "AWS_CONFIG_FILE DOCKER_CONFIG GNUPGHOME KUBECONFIG NETRC";

/// The machine outside the sandbox, as the user's environment describes it.
pub struct Host {
    variables: Variables,
}

impl Host {
    pub fn new(variables: Variables) -> Host {
        Host { variables }
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.paths_in("HOME").next().or_else(std::env::home_dir)
    }

    /// A path in the home folder, or wherever the user's variables have moved it.
    pub fn in_home(&self, path: &str) -> Option<PathBuf> {
        for (folder, variable) in [
            (".cargo/", "CARGO_HOME"),
            (".config/", "XDG_CONFIG_HOME"),
            (".gradle/", "GRADLE_USER_HOME"),
        ] {
            if let Some(rest) = path.strip_prefix(folder)
                && let Some(moved) = self.paths_in(variable).next()
            {
                return Some(moved.join(rest));
            }
        }
        Some(self.home()?.join(path))
    }

    /// The folders and programs that commands must be able to read to build and test.
    pub fn toolchains(&self) -> Vec<PathBuf> {
        let path_folders: Vec<PathBuf> = self.paths_in("PATH").collect();
        let mut real_programs = Vec::new();
        for folder in &path_folders {
            for name in LINKED_PROGRAMS.split(' ') {
                if let Ok(program) = folder.join(name).canonicalize() {
                    real_programs.push(program);
                }
            }
        }

        let mut paths = path_folders.clone();
        paths.extend(path_folders.iter().filter_map(|folder| toolchain_root(folder)));
        paths.extend(real_programs.iter().filter_map(|program| toolchain_root(program.parent()?)));
        paths.extend(real_programs);
        paths.extend(self.paths_in(TOOLCHAIN_VARIABLES));
        paths.extend(TOOLCHAINS.split(' ').filter_map(|path| self.in_home(path)));
        paths
    }

    pub fn certificates(&self) -> impl Iterator<Item = PathBuf> {
        self.paths_in(CERTIFICATE_VARIABLES)
    }

    /// The credentials that the user can read. The others need no hiding.
    pub fn credentials(&self) -> impl Iterator<Item = PathBuf> {
        let known = CREDENTIALS.split(' ').filter_map(|path| self.in_home(path));
        let all = known.chain(self.paths_in(CREDENTIAL_VARIABLES));
        all.filter(|path| rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok())
            .filter(|path| path.is_file() || path.is_dir())
    }

    /// The absolute paths in the variables that `names` lists, separated by spaces.
    fn paths_in(&self, names: &str) -> impl Iterator<Item = PathBuf> {
        let values = names.split(' ').filter_map(|name| self.variables.get(OsStr::new(name)));
        values.flat_map(std::env::split_paths).filter(|path| path.is_absolute())
    }
}

/// The root of the toolchain that a folder of programs belongs to, if it belongs to one.
fn toolchain_root(programs: &Path) -> Option<PathBuf> {
    // `~/.local` can look like one, but holds every application's data.
    let folder = programs.parent().filter(|folder| !folder.ends_with(".local"))?;
    TOOLCHAIN_MARKERS
        .split(' ')
        .any(|marker| folder.join(marker).exists())
        .then(|| folder.to_owned())
}

/// The pleach binary, or what has replaced it since this process started.
pub fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    // Linux adds this suffix to the path of a binary that was replaced.
    match path.as_os_str().as_bytes().strip_suffix(b" (deleted)") {
        Some(original) => Ok(OsStr::from_bytes(original).into()),
        None => Ok(path),
    }
}
