//! Calling Python code from a thread that may outlive the interpreter.
//!
//! Before 3.14, a thread that wants the GIL while Python shuts down is ended by `pthread_exit`, which unwinds
//! its stack and would take the process down on reaching Rust's frames. The thread is parked at that point
//! instead, as 3.14 does. PyO3 guards its own waits for the GIL in this way, but not those of code that it calls.

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

unsafe extern "C-unwind" {
    fn PyObject_CallObject(callable: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
}

struct ParkOnUnwind;

pub(crate) fn call<'py, A>(function: &Bound<'py, PyAny>, arguments: A) -> PyResult<Bound<'py, PyAny>>
where
    A: IntoPyObject<'py, Target = PyTuple, Output = Bound<'py, PyTuple>, Error: Into<PyErr>>,
{
    let arguments = arguments.into_pyobject(function.py()).map_err(Into::into)?;
    let guard = ParkOnUnwind;
    // SAFETY: this thread is attached, both objects are alive, and the second is a tuple.
    let result = unsafe { PyObject_CallObject(function.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(guard);
    // SAFETY: the call gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

impl Drop for ParkOnUnwind {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}
