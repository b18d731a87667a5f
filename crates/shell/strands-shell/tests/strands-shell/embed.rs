//! The layer under the language bindings. Their own tests cover most of it.

use std::sync::{Arc, Mutex, mpsc};

use strands_shell::embed::{Command, ErrorKind, Handle, Host, Job, Object, Style, Value};
use strands_shell::{Limit, Run, Shell};

/// Answers each command from a second shell, and keeps the output.
#[derive(Default)]
struct Program(Mutex<Vec<u8>>);

impl Host for Program {
    fn streams(&self) -> bool {
        true
    }

    fn output(&self, _: &'static str, bytes: &[u8]) {
        self.0.lock().unwrap().extend(bytes);
    }

    fn command(&self, command: Arc<Command>, _: Value) {
        let answer = Value::text(Shell::in_memory().run("echo inner | cat").stdout);
        Object::Command(command).call("finish", &[answer], &|| false).unwrap();
    }

    fn is_interrupted(&self) -> bool {
        false
    }
}

fn job(shell: &Handle, script: &str) -> Arc<Job> {
    Job::new(shell, &script.into(), &Value::Null, &Value::Null).unwrap()
}

#[test]
fn a_run_that_is_cancelled_beforehand_does_nothing() {
    let mut shell = Shell::in_memory();
    for script in ["x=1", "> file", "f() { :; }", "(( x = 1 ))", "{ :; } > file"] {
        assert_eq!(shell.run(Run::new(script).cancel_when(|| true)).limit, Some(Limit::Cancelled));
        assert_eq!(shell.run("echo [$x] *; declare -F").stdout_text(), "[] *\n", "script: {script}");
    }
}

#[test]
fn submitted_jobs_keep_their_order_and_reach_the_host() {
    let (shell, program) = (Handle::from(Shell::in_memory()), Arc::<Program>::default());
    Object::Shell(shell.clone()).call("register", &["ask".into(), Value::Bool(false)], &|| false).unwrap();
    let jobs = ["sleep 0.01; echo first", "echo cancelled", "ask | tr a-z A-Z"].map(|it| job(&shell, it));
    jobs[1].cancel();
    let (sender, statuses) = mpsc::channel();
    for job in jobs {
        let (program, sender) = (program.clone(), sender.clone());
        shell.submit(move || sender.send(job.run(program).unwrap().status).unwrap()).unwrap();
    }
    drop(sender);
    assert_eq!(Vec::from_iter(statuses), [0, 1, 0]);
    assert_eq!(*program.0.lock().unwrap(), b"first\nstrands-shell: execution cancelled\nINNER\n");
}

#[test]
fn an_error_spells_the_setting_as_the_language_does() {
    let limits = Value::Map(vec![("maxBgJobs".into(), "many".into())]);
    let error = Handle::open(&Value::Map(vec![("limits".into(), limits)]), Style::Camel).err().unwrap();
    assert_eq!(
        (error.kind, &*error.message),
        (ErrorKind::Type, "limits.maxBgJobs: expected a number, got a string")
    );
}
