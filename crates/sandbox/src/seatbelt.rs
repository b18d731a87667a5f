//! The rules as a Seatbelt profile for macOS, in which the last rule that matches wins.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use crate::rules::{Access, Rules};

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow user-preference-read)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.bsd.dirhelper"
  "com.apple.system.opendirectoryd.membership" "com.apple.system.logger" "com.apple.logd"
  "com.apple.system.notification_center" "com.apple.FSEvents" "com.apple.PowerManagement.control"))
(allow file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper")
  (subpath "/dev/fd"))
(allow file-write* file-ioctl (require-all (regex "^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
"#;

const NETWORK: &str = r#"(allow system-socket)
(allow network-bind network-inbound (local ip))
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd" "com.apple.networkd"
  "com.apple.SystemConfiguration.DNSConfiguration" "com.apple.trustd.agent" "com.apple.ocspd"))
"#;

/// Any `.git`, and the hooks and configuration in it.
const GIT: &str = r#"(deny file-write* (require-all (require-not (subpath (param "TEMP"))) (require-not (regex "/refs/"))
  (regex "/[.]git(/(modules|worktrees)/.+)?/(config|config[.]worktree|commondir|hooks(/.*)?)$" "/[.]git$")))
"#;

/// The arguments for `sandbox-exec` before the program. Paths travel as parameters, so none needs quoting.
pub(crate) fn arguments(rules: &Rules, allow_network: bool) -> Vec<OsString> {
    let mut profile = [BASE, if allow_network { NETWORK } else { "" }].concat();
    let define =
        |name: &str, path: &Path| OsString::from_iter([format!("-D{name}=").as_ref(), path.as_os_str()]);
    let mut arguments = vec![define("TEMP", &rules.temp)];
    let mut add = |rule: &str, filter: &str, path: &Path| {
        let name = format!("P{}", arguments.len());
        profile += &format!("({rule} ({filter} (param \"{name}\")))\n");
        arguments.push(define(&name, path));
    };
    if rules.hides_host() {
        add("deny file-read-data file-read-xattr", "subpath", Path::new("/"));
        add("allow file-read-data", "literal", Path::new("/"));
        add("allow file-read-data", "subpath", Path::new("/dev"));
    }
    for layer in rules.layers.iter().skip(rules.hides_host().into()) {
        let rule = match layer.access {
            Access::Write => "allow file-read* file-write* file-link network-bind network-outbound",
            Access::Read => "allow file-read*",
            Access::Protected => "deny file-write* file-link",
            // Metadata stays readable, since paths to what shows through are resolved a step at a time.
            Access::Hidden => "deny file-read-data file-read-xattr file-write* file-link network-outbound",
        };
        add(rule, "subpath", &layer.path);
        if layer.access >= Access::Write && layer.within == Access::Hidden {
            add("allow file-read-data file-read-xattr", "subpath", &layer.path);
        }
    }
    let inner = rules.layers.iter().filter(|layer| layer.within == Access::Write);
    let above: BTreeSet<_> = inner.flat_map(|layer| layer.path.ancestors().skip(1)).collect();
    for dir in above.into_iter().filter(|dir| rules.access(dir) == Access::Write) {
        add("deny file-write-unlink file-write-create", "literal", dir);
    }
    add("deny file-write*", "literal", &rules.head);
    arguments.extend(["-p".into(), (profile + GIT).into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Mode, Policy};

    #[test]
    fn paths_are_parameters_and_inner_layers_come_later() {
        let workspace = r#"/absent/a "b") (allow default"#;
        let rules = Rules::new(&Policy::new(Mode::Workspace, workspace), "/absent/temp".as_ref());
        let arguments: Vec<_> =
            arguments(&rules, false).into_iter().map(|a| a.into_string().unwrap()).collect();
        let profile = arguments.last().unwrap();
        let position = |rule: &str, path: &str| {
            let index =
                arguments.iter().position(|argument| argument.ends_with(&format!("={path}"))).unwrap();
            profile.find(&format!("{rule} (subpath (param \"P{index}\")))")).unwrap()
        };
        let hooks = format!("{workspace}/.git/hooks");
        assert!(position("network-outbound", workspace) < position("(deny file-write* file-link", &hooks));
        assert!(!profile.contains("absent") && !profile.contains("(remote ip)"));
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
    }
}
