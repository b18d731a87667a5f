//! A GGUF file, whose every value is checked as it is read.

use std::fs::File;
use std::io::Cursor;
use std::path::{Path, PathBuf};

use candle_core::Device;
use candle_core::quantized::gguf_file::{Content, Value};
use candle_core::quantized::{QTensor, ggml_file};
use memmap2::Mmap;
use strands_core::ModelError;

use crate::error::{Result, corrupt, unreadable, unsupported};

pub(crate) struct Gguf {
    path: PathBuf,
    map: Mmap,
    content: Content,
}

impl Gguf {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        // SAFETY: the map lives only while the model loads, and files in the cache are replaced, never changed.
        let map = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
        let map = map.map_err(|error| unreadable(path, error))?;
        if !map.starts_with(b"GGUF") {
            return Err(unreadable(path, std::io::Error::other("it is not a GGUF file")));
        }
        let content = Content::read(&mut Cursor::new(&map[..])).map_err(|error| match error.to_string() {
            text if text.starts_with("unknown dtype") => {
                unsupported(format!("the quantisation of `{}`", path.display()))
                    .with_hint("use a K-quant such as Q4_K_M, or Q4_0, Q5_0 or Q8_0")
            }
            text => corrupt(path, text),
        })?;
        Ok(Self { path: path.to_owned(), map, content })
    }

    pub(crate) fn size(&self) -> u64 {
        self.map.len() as u64
    }

    pub(crate) fn corrupt(&self, cause: impl std::fmt::Display) -> ModelError {
        corrupt(&self.path, cause)
    }

    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        Some(self.content.metadata.get(key)?.to_string().ok()?)
    }

    pub(crate) fn integer(&self, key: &str) -> Option<usize> {
        let value = self.content.metadata.get(key)?;
        value.to_u64().ok().or_else(|| value.to_i32().ok()?.try_into().ok())?.try_into().ok()
    }

    pub(crate) fn float(&self, key: &str) -> Option<f32> {
        self.content.metadata.get(key)?.to_f32().ok()
    }

    pub(crate) fn list(&self, key: &str) -> &[Value] {
        self.content.metadata.get(key).and_then(|value| value.to_vec().ok()).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn dims(&self, name: &str) -> Option<&[usize]> {
        self.content.tensor_infos.get(name).map(|info| info.shape.dims())
    }

    /// The tensor, which must have these dimensions.
    pub(crate) fn tensor(&self, name: &str, dims: &[usize]) -> Result<QTensor> {
        let info =
            self.content.tensor_infos.get(name).ok_or_else(|| self.corrupt(format!("it has no `{name}`")))?;
        if info.shape.dims() != dims {
            return Err(self.corrupt(format!("`{name}` has the shape {:?}, not {dims:?}", info.shape.dims())));
        }
        let kind = info.ggml_dtype;
        let data = || {
            let start = usize::try_from(self.content.tensor_data_offset.checked_add(info.offset)?).ok()?;
            let count = dims.iter().try_fold(1_usize, |count, &dim| count.checked_mul(dim))?;
            let length = (count / kind.block_size()).checked_mul(kind.type_size())?;
            self.map.get(start..)?.get(..length).filter(|_| start % 4 == 0)
        };
        let data = data().ok_or_else(|| self.corrupt(format!("it is cut short in `{name}`")))?;
        ggml_file::qtensor_from_ggml(kind, data, dims.to_vec(), &Device::Cpu)
            .map_err(|error| self.corrupt(error))
    }
}
