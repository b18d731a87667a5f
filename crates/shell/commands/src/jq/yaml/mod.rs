//! `yq`: the options and output of Mike Farah's, with jq's language.

mod edit;
mod read;
mod write;

pub(super) use read::plain_scalar;
use strands_shell_kit::text::show;
use strands_shell_kit::{About, Bytes, Context, Error, Options, Result, Stream, Writer, fail};

use super::command::{Inputs, failure, read_file, variables};
use super::compile::compile;
use super::evaluate::Machine;
use super::value::{List, Stop, Value};
use super::write::Style;
use crate::heap::Meter;
use crate::replace::replace_file;

const OPTIONS: &str = "o,output-format= j,tojson y,yaml-output P,prettyPrint I,indent= c,compact-output \
    r,unwrapScalar,raw-output i,inplace,in-place n,null-input s,slurp e,exit-status N,no-doc M,no-colors \
    from-file= arg= argjson= V";

pub(super) fn yq(cx: &mut Context) -> Result<i32> {
    let (cx, meter) = (&*cx, &Meter::new(cx.budget));
    let (args, globals) = variables(cx, meter)?;
    let mut options = Options::parse(&args, OPTIONS)?;
    if options.has("V") {
        return Err(Error::Version);
    }
    if let Some(&(b"e" | b"eval")) = options.operands.first() {
        options.operands.remove(0);
    }
    let is_file = |name: &[u8]| name == b"-" || cx.fs.metadata(name).is_ok_and(|it| it.is_file());
    let text = match (options.value("from-file"), options.operands.first()) {
        (Some(name), _) => read_file(cx, name)?,
        (_, Some(first)) if !is_file(first) => Bytes::copy_from_slice(options.operands.remove(0)),
        _ => Bytes::new(),
    };
    let program = compile(cx, &quote_dashed_keys(&show(&text)), &globals)?;
    let format = options.value("o").map(|it| it.strip_prefix(b"=").unwrap_or(it));
    let as_json = match format {
        Some(b"json" | b"j") => true,
        Some(b"yaml" | b"y" | b"yml") => false,
        Some(other) => fail!("unknown output format '{}': use yaml or json", show(other)),
        None if options.has("y") || options.has("P") => false,
        None => {
            options.has("j")
                || options.has("c")
                || options.operands.first().is_some_and(|it| it.ends_with(b".json"))
        }
    };
    let width = options.value("I").map(|it| it.strip_prefix(b"=").unwrap_or(it));
    let Some(width @ ..=8) = width.map_or(Some(2), strands_shell_kit::text::parse::<usize>) else {
        fail!("the indent must be from 0 to 8")
    };
    let style =
        Style { indent: &b"        "[..if options.has("c") { 0 } else { width }], ..Style::default() };
    let keeps_layout = !as_json
        && !options.has("P")
        && !options.has("I")
        && !options.has("s")
        && edit::is_edit(&program.main);
    if options.has("i") && options.operands.len() != 1 {
        fail!("-i needs one file");
    }

    let files: &[&[u8]] = if options.operands.is_empty() { &[b"-"] } else { &options.operands };
    let sources = files.iter().filter(|_| !options.has("n")).map(|name| Ok((*name, read_file(cx, name)?)));
    let sources = sources.collect::<Result<Vec<_>>>()?;
    let mut documents = Vec::new();
    for (name, source) in &sources {
        let Ok(source) = str::from_utf8(source) else { fail!("{}: not UTF-8", show(name)) };
        documents.extend(read::documents(source, meter).about(name)?);
    }
    if options.has("s") || documents.is_empty() {
        let value = if options.has("s") {
            documents.iter().map(|it| it.root.value.clone()).collect()
        } else {
            Value::Null
        };
        documents = vec![read::Document { text: "", root: read::Node::new(value, 0..0) }];
    }

    let capture = Stream::capture(cx.budget);
    let mut out = Writer::new(if options.has("i") { &capture } else { cx.out.stream() }.clone(), cx.budget);
    let machine = Machine::new(cx, &program, meter, Inputs::new(cx, &[], false));
    let mut last = None;
    for document in &documents {
        let mut results = List::default();
        let outcome = machine.run(document.root.value.clone(), &mut |value| {
            results.push(value);
            meter.check().map_err(Stop::from)
        });
        outcome.map_err(|stop| failure(stop, meter))?;
        for (index, value) in results.iter().enumerate() {
            let mut text = Vec::new();
            match value {
                Value::String(string) if !as_json || options.has("r") => {
                    text.extend([string, &b"\n"[..]].concat())
                }
                _ if as_json => {
                    style.write(value, 0, &mut text, &mut |it| {
                        meter.check().and_then(|()| meter.fits(it.len()))
                    })?;
                    text.push(b'\n');
                }
                _ if keeps_layout && let Some(edited) = edit::edit(document, value, meter)? => text = edited,
                _ if keeps_layout && options.has("i") && document.text.contains(['#', '&', '!']) => {
                    fail!(
                        "this change cannot keep the file's comments, anchors and tags; give -P to drop them"
                    );
                }
                _ => write::document(value, width.max(2), &mut text, meter)?,
            }
            let has_marker = text.starts_with(b"---");
            if index == 0 && last.is_some() && !as_json && !has_marker && !options.has("N") {
                out.write(b"---\n")?;
            }
            out.write(&text)?;
            last = Some(value.is_true());
        }
    }
    out.flush()?;
    drop(out);
    if options.has("e") && last != Some(true) {
        fail!("no matches found");
    }
    if options.has("i") {
        let name = cx.fs.canonicalize(files[0]).about(files[0])?;
        replace_file(cx.fs, &name, capture.into_captured()?, None).cannot("edit", files[0])?;
    }
    Ok(0)
}

/// `.runs-on` is a key here, and not a subtraction.
fn quote_dashed_keys(mut program: &str) -> String {
    let (mut quoted, mut in_string) = (String::new(), false);
    while let Some(next) = program.chars().next() {
        let is_key =
            next == '.' && !in_string && program[1..].starts_with(|it: char| it.is_alphabetic() || it == '_');
        let length = match next {
            _ if is_key => {
                1 + program[1..]
                    .find(|it: char| !it.is_alphanumeric() && !"_-".contains(it))
                    .unwrap_or(program.len() - 1)
            }
            '\\' if program[1..].starts_with(['"', '\\']) => 2,
            _ => next.len_utf8(),
        };
        let piece;
        (piece, program) = program.split_at(length);
        in_string ^= piece == "\"";
        match is_key && piece.contains('-') && !piece.ends_with('-') {
            true => quoted.extend([".\"", &piece[1..], "\""]),
            false => quoted.push_str(piece),
        }
    }
    quoted
}
