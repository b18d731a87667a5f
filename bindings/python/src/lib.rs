//! `strands_shell._native`: [`strands_shell::embed`] for Python. No call holds the GIL while it works or waits.

mod callback;
mod caller;
mod convert;
mod output;

use std::ffi::OsString;
use std::sync::Arc;

use caller::Caller;
use convert::{exception, from_python, to_python};
use output::Output;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use strands_shell::embed::{self, Handle, Job, Style};

/// A shell, a snapshot, a job or a running command.
#[pyclass(frozen, module = "strands_shell._native")]
struct Object(embed::Object);

#[pymethods]
impl Object {
    #[pyo3(signature = (method, *arguments))]
    fn call<'py>(&self, method: &str, arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        let (py, caller) = (arguments.py(), Caller::new(None, None));
        let arguments = arguments.iter().map(|it| from_python(&it)).collect::<PyResult<Vec<_>>>()?;
        let result = py.detach(|| self.0.call(method, &arguments, &|| caller.has_raised()));
        to_python(py, caller.conclude(py, result)?)
    }

    /// Makes a job and executes it.
    fn run(
        &self,
        command: &Bound<PyAny>,
        stdin: &Bound<PyAny>,
        timeout: &Bound<PyAny>,
        on_output: Option<Py<PyAny>>,
        on_command: Py<PyAny>,
    ) -> PyResult<Output> {
        self.job(command, stdin, timeout)?.execute(command.py(), on_output, on_command)
    }

    fn job(&self, command: &Bound<PyAny>, stdin: &Bound<PyAny>, timeout: &Bound<PyAny>) -> PyResult<Self> {
        let job =
            Job::new(self.shell()?, &from_python(command)?, &from_python(stdin)?, &from_python(timeout)?);
        Ok(Self(embed::Object::Job(job.map_err(|error| exception(command.py(), error))?)))
    }

    fn execute(&self, py: Python, on_output: Option<Py<PyAny>>, on_command: Py<PyAny>) -> PyResult<Output> {
        let embed::Object::Job(job) = &self.0 else { return Err(PyTypeError::new_err("not a job")) };
        let caller = Arc::new(Caller::new(on_output, Some(on_command)));
        let result = py.detach(|| job.clone().run(caller.clone()));
        caller.conclude(py, result).map(Output)
    }

    /// Calls `work` on another thread, in this shell's order.
    fn submit(&self, py: Python, work: Py<PyAny>) -> PyResult<()> {
        let submitted = self.shell()?.submit(move || {
            Python::try_attach(move |py| {
                let work = work.into_bound(py);
                callback::call(&work, ()).map_err(|error| error.write_unraisable(py, Some(&work))).ok();
            });
        });
        submitted.map_err(|error| exception(py, error))
    }
}

impl Object {
    fn shell(&self) -> PyResult<&Handle> {
        if let embed::Object::Shell(shell) = &self.0 {
            Ok(shell)
        } else {
            Err(PyTypeError::new_err("not a shell"))
        }
    }
}

#[pyfunction]
fn open(options: &Bound<PyAny>) -> PyResult<Object> {
    let (py, options) = (options.py(), from_python(options)?);
    let shell = py.detach(|| Handle::open(&options, Style::Snake)).map_err(|error| exception(py, error))?;
    Ok(Object(embed::Object::Shell(shell)))
}

#[pyfunction]
fn default_limits(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    to_python(py, embed::default_limits())
}

#[pyfunction]
#[pyo3(name = "main")]
fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| strands_shell::cli::main(arguments))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Object>()?;
    module.add_class::<Output>()?;
    module.add_function(wrap_pyfunction!(open, module)?)?;
    module.add_function(wrap_pyfunction!(default_limits, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}
