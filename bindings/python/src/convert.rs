//! Python's values and exceptions.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyList, PyMapping, PyMemoryView, PyString,
};
use strands_shell::embed::{Error, Value};

use crate::{Object, callback};

pub(crate) fn from_python(value: &Bound<PyAny>) -> PyResult<Value> {
    convert(value, Value::MAX_DEPTH)
}

pub(crate) fn to_python(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    match value {
        Value::Null | Value::Other(_) => Ok(py.None().into_bound(py)),
        Value::Bool(flag) => flag.into_bound_py_any(py),
        Value::Integer(number) => number.into_bound_py_any(py),
        Value::Number(number) => number.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
        Value::List(items) => {
            items.into_iter().map(|it| to_python(py, it)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Value::Map(entries) => dictionary(py, entries),
        Value::Record(fields) => dictionary(py, fields),
        Value::Object(object) => Object(object).into_bound_py_any(py),
    }
}

pub(crate) fn exception(py: Python, error: Error) -> PyErr {
    let make = || {
        callback::call(
            &py.import("strands_shell._errors")?.getattr("exception")?,
            (to_python(py, error.into())?,),
        )
    };
    make().map_or_else(|failure| failure, PyErr::from_value)
}

fn dictionary(py: Python<'_>, entries: Vec<(impl AsRef<str>, Value)>) -> PyResult<Bound<'_, PyAny>> {
    let dictionary = PyDict::new(py);
    for (key, value) in entries {
        dictionary.set_item(key.as_ref(), to_python(py, value)?)?;
    }
    Ok(dictionary.into_any())
}

fn convert(value: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    Ok(if value.is_none() {
        Value::Null
    } else if let Ok(text) = value.cast::<PyString>() {
        text.to_str()?.into()
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        Value::Bytes(bytes.as_bytes().to_vec().into())
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Value::Bool(flag.is_true())
    } else if value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>() {
        Value::Number(value.extract().unwrap_or(f64::INFINITY))
    } else if let Ok(object) = value.cast::<Object>() {
        Value::Object(object.get().0.clone())
    } else if value.is_instance_of::<PyByteArray>() || value.is_instance_of::<PyMemoryView>() {
        convert(&value.py().get_type::<PyBytes>().call1((value,))?, 0)?
    } else if let Some(collection) =
        depth.checked_sub(1).map(|it| collection(value, it)).transpose()?.flatten()
    {
        collection
    } else if value.hasattr("__fspath__")? {
        convert(&value.py().import("os")?.call_method1("fsencode", (value,))?, 0)?
    } else {
        Value::Other(value.get_type().name()?.to_string())
    })
}

fn collection(value: &Bound<PyAny>, depth: usize) -> PyResult<Option<Value>> {
    let entries = if let Ok(mapping) = value.cast::<PyMapping>() {
        mapping.items()?
    } else if value.hasattr("__dataclass_fields__")? {
        let field = |name: PyResult<_>| {
            let name: Bound<PyAny> = name?;
            Ok((name.clone(), value.getattr(name.cast::<PyString>()?)?))
        };
        let fields = value.getattr("__dataclass_fields__")?.try_iter()?.map(field);
        PyList::new(value.py(), fields.collect::<PyResult<Vec<_>>>()?)?
    } else if let Ok(items) = value.try_iter() {
        let items = items.map(|item| convert(&item?, depth));
        return items.take(Value::MAX_ITEMS + 1).collect::<PyResult<_>>().map(|it| Some(Value::List(it)));
    } else {
        return Ok(None);
    };
    let entries = entries.iter().map(|entry| {
        let (key, value): (String, Bound<PyAny>) = entry.extract()?;
        Ok((key, convert(&value, depth)?))
    });
    entries.collect::<PyResult<_>>().map(|entries| Some(Value::Map(entries)))
}
