//! The result of a run.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::types::PyString;
use strands_shell::embed::limit_name;

/// What a run produced. In `stdout` and `stderr`, bytes that are not UTF-8 are U+FFFD.
#[pyclass(frozen, eq, module = "strands_shell")]
#[derive(PartialEq)]
pub(crate) struct Output(pub(crate) strands_shell::Output);

#[pymethods]
impl Output {
    #[getter]
    fn status(&self) -> i32 {
        self.0.status
    }

    #[getter]
    fn stdout(&self) -> Cow<'_, str> {
        self.0.stdout_text()
    }

    #[getter]
    fn stderr(&self) -> Cow<'_, str> {
        self.0.stderr_text()
    }

    #[getter]
    fn stdout_bytes(&self) -> &[u8] {
        &self.0.stdout
    }

    #[getter]
    fn stderr_bytes(&self) -> &[u8] {
        &self.0.stderr
    }

    /// What cut the run short, such as "timeout", "max_output" or "cancelled".
    #[getter]
    fn limit(&self) -> Option<&'static str> {
        self.0.limit.map(limit_name)
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        let quote = |text: Cow<str>| PyString::new(py, &text).repr();
        Ok(format!(
            "Output(status={}, stdout={}, stderr={})",
            self.0.status,
            quote(self.stdout())?,
            quote(self.stderr())?
        ))
    }
}
