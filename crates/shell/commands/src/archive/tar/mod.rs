//! `tar`, plain or with gzip.

mod read;
mod transform;
mod write;

use strands_shell_kit::glob::Glob;
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::path;
use strands_shell_kit::{About, Context, Options, Result, fail};
use transform::Transform;

use crate::text::records::records;

// Every file has the one owner, so the options against restoring owners always hold, as do those
// against extended attributes and the warnings that `--warning=no-…` turns off.
const OPTIONS: &str = "a,auto-compress c,create C,directory= exclude= exclude-vcs f,file= group= h,dereference \
    k,keep-old-files m,touch mtime= no-recursion no-same-permissions null numeric-owner o,no-same-owner \
    O,to-stdout overwrite owner= p,preserve-permissions,same-permissions r,append show-transformed-names,show-stored-names \
    transform,xform= skip-old-files sort= \
    strip-components= t,list T,files-from= v,verbose wildcards x,extract,get X,exclude-from= z,gzip,gunzip \
    H,format= ignore-failed-read mode= no-acls no-selinux no-xattrs one-file-system one-top-level? remove-files warning=";

/// What to work on.
struct Selection {
    /// Each with the directory that `-C` had chosen by then.
    names: Vec<(Vec<u8>, Vec<u8>)>,
    /// After the last `-C`.
    directory: Vec<u8>,
    excluded: Vec<Glob>,
    transform: Transform,
}

pub(crate) fn tar(cx: &mut Context) -> Result<i32> {
    let args = with_dashes(cx.args);
    let options = Options::parse(&args, OPTIONS)?;
    let selection = Selection::new(cx, &options)?;
    let status = match ["c", "r", "t", "x"].map(|action| options.has(action)) {
        [true, false, false, false] | [false, true, false, false] => write::create(cx, &options, &selection)?,
        [false, false, true, false] | [false, false, false, true] => read::read(cx, &options, &selection)?,
        _ => fail!("You must specify exactly one of the '-crtx' options"),
    };
    if status != 0 {
        fail!("Exiting with failure status due to previous errors");
    }
    Ok(0)
}

/// Turns the old style, `czf FILE`, into `-c -z -f FILE`.
fn with_dashes(args: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (mut rest, mut dashed) = (args.iter().cloned().peekable(), Vec::new());
    for letter in rest.next_if(|first| !first.starts_with(b"-")).unwrap_or_default() {
        dashed.push(vec![b'-', letter]);
        dashed.extend(b"CfTX".contains(&letter).then(|| rest.next()).flatten());
    }
    dashed.extend(rest);
    dashed
}

impl Selection {
    fn new(cx: &Context, options: &Options) -> Result<Self> {
        let mut selection = Self {
            names: Vec::new(),
            directory: Vec::new(),
            excluded: Vec::new(),
            transform: Transform::new(options)?,
        };
        let lines = |list: &[u8], terminator| -> Result<Vec<Vec<u8>>> {
            let text = cx.open(list).about(list)?.read_all()?;
            cx.budget.fits(records(&text, terminator).count() * 128)?;
            let lines = records(&text, terminator).map(|line| line.strip_suffix(b"\r").unwrap_or(line));
            Ok(lines.filter(|line| !line.is_empty()).map(<[u8]>::to_vec).collect())
        };
        for position in 0..=options.operands.len() {
            for flag in options.flags.iter().filter(|flag| flag.position == position) {
                let value = flag.value.unwrap_or_default();
                match flag.name {
                    "C" => selection.directory = path::join(&selection.directory, value),
                    "T" => selection.add(lines(value, if options.has("null") { 0 } else { b'\n' })?),
                    "X" => selection.excluded.extend(lines(value, b'\n')?.iter().map(|it| Glob::new(it))),
                    "exclude" => selection.excluded.push(Glob::new(value)),
                    "exclude-vcs" => {
                        let names =
                            [".git", ".gitignore", ".gitattributes", ".gitmodules", ".hg", ".svn", "CVS"];
                        selection.excluded.extend(names.map(|name| Glob::new(name.as_bytes())));
                    }
                    // Members are always stored in the order of their names.
                    "sort" if value != b"name" && value != b"none" => {
                        fail!("invalid argument '{}' for '--sort'", show(value))
                    }
                    "H" if value != b"gnu" => fail!("{}: only the gnu format can be written", show(value)),
                    "warning" if !value.starts_with(b"no") => fail!("warnings can only be turned off"),
                    _ => {}
                }
            }
            selection.add(options.operands.get(position).map(|name| name.to_vec()));
        }
        Ok(selection)
    }

    fn add(&mut self, names: impl IntoIterator<Item = Vec<u8>>) {
        self.names.extend(names.into_iter().map(|name| (self.directory.clone(), name)));
    }

    /// Whether a pattern matches any run of the name's components.
    fn excludes(&self, name: &[u8]) -> bool {
        let starts = || (0..name.len()).filter(|&at| at == 0 || name[at - 1] == b'/');
        self.excluded.iter().any(|glob| starts().any(|start| covers(glob, &name[start..])))
    }
}

/// Whether a pattern matches a name or a directory above it.
fn covers(glob: &Glob, name: &[u8]) -> bool {
    memchr::memchr_iter(b'/', name).chain([name.len()]).any(|end| glob.matches(&name[..end]))
}
