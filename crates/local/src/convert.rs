//! Quantises safetensors into a GGUF file, once.
//!
//! The file's name holds a digest of this format's version and of the sources, so a stale one is never read.

use std::f32::consts::TAU;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use candle_core::quantized::gguf_file::{self, Value as Metadata};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::safetensors::MmapedSafetensors;
use candle_core::{Device, Tensor};
use rayon::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use strands_core::CancellationToken;

use crate::error::{Result, cancelled, corrupt, fatal, unreadable, unsupported};
use crate::hub::{HubError, Size};
use crate::machine::{Machine, resident_bytes};
use crate::network::Architecture;
use crate::source::DEFAULT_QUANTISATION;
use crate::{Notify, chat};

const VERSION: u32 = 1;
const TARGETS: [(&str, GgmlDType); 4] = [
    (DEFAULT_QUANTISATION, GgmlDType::Q4K),
    ("Q6_K", GgmlDType::Q6K),
    ("Q8_0", GgmlDType::Q8_0),
    ("F32", GgmlDType::F32),
];
/// Transformers' name for each part, and GGUF's.
const PARTS: [(&str, &str); 14] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

/// One conversion.
pub(crate) struct Conversion<'a> {
    pub(crate) dir: &'a Path,
    pub(crate) shards: &'a [PathBuf],
    pub(crate) quantisation: Option<&'a str>,
    /// Where results are kept.
    pub(crate) store: &'a Path,
}

#[derive(Deserialize)]
struct Config {
    model_type: String,
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    max_position_embeddings: u32,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    rope_scaling: Option<Rope>,
    /// Replaces the two above from transformers 5 on.
    rope_parameters: Option<Rope>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f32>,
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

/// Whether the model whose `config.json` is in `dir` can be converted.
pub(crate) fn check(dir: &Path, quantisation: Option<&str>) -> Result<()> {
    target(quantisation).and_then(|_| Config::read(dir)?.rope_divisors()).map(drop)
}

impl Conversion<'_> {
    /// The converted file. A cancel or failure leaves nothing behind.
    pub(crate) fn run(
        &self,
        machine: Machine,
        notify: &Notify,
        cancel: &CancellationToken,
    ) -> Result<PathBuf> {
        let (tag, target) = target(self.quantisation)?;
        let path = self.store.join(format!("{}-{tag}.gguf", self.digest()?));
        if path.is_file() {
            return Ok(path);
        }
        let config = Config::read(self.dir)?;
        let (divisors, metadata) = (config.rope_divisors()?, self.metadata(&config)?);
        // SAFETY: the maps live only while the model is converted, and files in the cache are never changed.
        let open = |shard| unsafe { MmapedSafetensors::new(shard) }.map_err(|error| corrupt(shard, error));
        let shards = self.shards.iter().map(PathBuf::as_path).map(open).collect::<Result<Vec<_>>>()?;

        let (mut plan, mut bytes) = (Vec::new(), 0);
        for (shard, file) in shards.iter().zip(self.shards) {
            // Older checkpoints store the rotary frequencies, which are computed here.
            for (source, view) in shard.tensors().into_iter().filter(|(name, _)| !name.ends_with("inv_freq"))
            {
                let unknown = || unsupported(format!("a model with a tensor `{source}`"));
                let (layer, name) = rename(&source).ok_or_else(unknown)?;
                let kind = config.kind_of(&name, layer, view.shape(), target);
                bytes +=
                    (view.shape().iter().product::<usize>() / kind.block_size() * kind.type_size()) as u64;
                plan.push((shard, file, source, name, kind));
            }
        }
        machine.reserve(resident_bytes(bytes))?;
        HubError::make_room(self.store, bytes)?;
        notify(format!("converting the weights to {tag} ({}); this is done once", Size(bytes)));

        let converted = plan.into_par_iter().map(|(shard, file, source, name, kind)| {
            if cancel.is_cancelled() {
                return Err(cancelled());
            }
            let tensor = shard.load(&source, &Device::Cpu).and_then(|tensor| config.arrange(&name, tensor));
            let quantised = tensor.and_then(|tensor| QTensor::quantize(&tensor, kind));
            Ok((name, quantised.map_err(|error| corrupt(file, error))?))
        });
        let mut tensors = converted.collect::<Result<Vec<_>>>()?;
        let divisors =
            Tensor::new(divisors, &Device::Cpu).and_then(|t| QTensor::quantize(&t, GgmlDType::F32));
        tensors.push(("rope_freqs.weight".into(), divisors.map_err(|error| corrupt(self.dir, error))?));
        self.write(&path, &metadata, &tensors).map_err(HubError::write(&path))?;
        Ok(path)
    }

    fn digest(&self) -> Result<String> {
        let entries = fs::read_dir(self.dir).map_err(|error| unreadable(self.dir, error))?.flatten();
        let is_source = |path: &PathBuf| {
            let names = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"];
            self.shards.contains(path) || names.iter().any(|name| path.ends_with(name))
        };
        let stamp = |path: PathBuf| {
            let file = fs::metadata(&path).ok()?;
            Some(format!("{:?} {} {:?}", path.canonicalize().ok()?, file.len(), file.modified().ok()?))
        };
        let mut stamps: Vec<_> =
            entries.map(|entry| entry.path()).filter(is_source).filter_map(stamp).collect();
        stamps.sort();
        Ok(format!("v{VERSION}-{}", &strands_http::sha256_hex(stamps.join("\n"))[..16]))
    }

    fn metadata(&self, config: &Config) -> Result<Vec<(String, Metadata)>> {
        let settings: Value = read_json(&self.dir.join("tokenizer_config.json"))?;
        let tokenizer: Value = read_json(&self.dir.join("tokenizer.json"))?;
        let named = |name: &str| {
            let entry = settings["chat_template"].as_array()?.iter().find(|entry| entry["name"] == name)?;
            entry["template"].as_str()
        };
        let inline = || settings["chat_template"].as_str().or(named("tool_use")).or(named("default"));
        let template =
            read_text(&self.dir.join("chat_template.jinja")).ok().or_else(|| inline().map(String::from));
        let id_of = |key: &str| {
            let text = settings[key].as_str().or(settings[key]["content"].as_str())?;
            let added =
                tokenizer["added_tokens"].as_array()?.iter().find(|token| token["content"] == text)?;
            Some((format!("tokenizer.ggml.{key}_id"), Metadata::U64(added["id"].as_u64()?)))
        };
        let own = [
            ("context_length", Metadata::U32(config.max_position_embeddings)),
            ("embedding_length", Metadata::U32(config.hidden_size)),
            ("feed_forward_length", Metadata::U32(config.intermediate_size)),
            ("block_count", Metadata::U32(config.num_hidden_layers)),
            ("attention.head_count", Metadata::U32(config.num_attention_heads)),
            (
                "attention.head_count_kv",
                Metadata::U32(config.num_key_value_heads.unwrap_or(config.num_attention_heads)),
            ),
            ("attention.key_length", Metadata::U32(config.head_width())),
            ("attention.layer_norm_rms_epsilon", Metadata::F32(config.rms_norm_eps)),
            ("rope.freq_base", Metadata::F32(config.rope_base())),
        ];
        let texts = [
            ("general.architecture", config.model_type.clone()),
            ("tokenizer.chat_template", template.ok_or_else(chat::no_template)?),
            ("tokenizer.huggingface.json", tokenizer.to_string()),
        ];
        let own = own.into_iter().map(|(key, value)| (format!("{}.{key}", config.model_type), value));
        let texts = texts.into_iter().map(|(key, text)| (key.to_owned(), Metadata::String(text)));
        Ok(texts.chain(own).chain(["bos_token", "eos_token"].into_iter().filter_map(id_of)).collect())
    }

    fn write(
        &self,
        path: &Path,
        metadata: &[(String, Metadata)],
        tensors: &[(String, QTensor)],
    ) -> io::Result<()> {
        let metadata: Vec<_> = metadata.iter().map(|(key, value)| (key.as_str(), value)).collect();
        let tensors: Vec<_> = tensors.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
        let file = tempfile::NamedTempFile::new_in(self.store)?;
        let mut writer = BufWriter::new(file.as_file());
        gguf_file::write(&mut writer, &metadata, &tensors).map_err(io::Error::other)?;
        writer.flush()?;
        drop(writer);
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    }
}

impl Config {
    fn read(dir: &Path) -> Result<Self> {
        let path = dir.join("config.json");
        let json: Value = read_json(&path)?;
        Architecture::parse(json["model_type"].as_str().unwrap_or("unknown"))?;
        if !json["quantization_config"].is_null() {
            return Err(unsupported("a model whose safetensors are already quantised"));
        }
        if json["use_sliding_window"] == true
            || json["hidden_act"].as_str().is_some_and(|name| name != "silu")
        {
            return Err(unsupported("a model with a sliding window or an activation other than SiLU"));
        }
        let config = Self::deserialize(json).map_err(|error| corrupt(&path, error))?;
        if !(2..=4096).contains(&config.head_width()) {
            return Err(corrupt(&path, "its attention heads have no possible width"));
        }
        Ok(config)
    }

    fn head_width(&self) -> u32 {
        self.head_dim.or(self.hidden_size.checked_div(self.num_attention_heads)).unwrap_or(0)
    }

    fn rope(&self) -> Option<&Rope> {
        self.rope_parameters.as_ref().or(self.rope_scaling.as_ref())
    }

    fn rope_base(&self) -> f32 {
        self.rope().and_then(|rope| rope.rope_theta).or(self.rope_theta).unwrap_or(10_000.0)
    }

    /// What each rotary frequency is divided by, to stretch the window past the one of training.
    fn rope_divisors(&self) -> Result<Vec<f32>> {
        let unscaled = Rope::default();
        let rope = self.rope().unwrap_or(&unscaled);
        let divisor = |pair: u32| match rope.rope_type.as_deref().or(rope.r#type.as_deref()) {
            None | Some("default") => Ok(1.0),
            Some("linear") => Ok(rope.factor),
            Some("llama3") => {
                let wavelength = TAU * self.rope_base().powf(2.0 * pair as f32 / self.head_width() as f32);
                let turns = rope.original_max_position_embeddings / wavelength;
                let kept = (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor);
                let kept = kept.clamp(0.0, 1.0);
                Ok(1.0 / ((1.0 - kept) / rope.factor + kept))
            }
            Some(other) => Err(unsupported(format!("the rotary scaling `{other}`"))),
        };
        (0..self.head_width() / 2).map(divisor).collect()
    }

    /// Q4_K_M is a mixture: the matrices that suffer most get six bits.
    fn kind_of(&self, name: &str, layer: Option<u32>, shape: &[usize], target: GgmlDType) -> GgmlDType {
        let &[_, width] = shape else { return GgmlDType::F32 };
        let eighth = self.num_hidden_layers / 8;
        let is_sensitive = layer.is_none_or(|layer| {
            let is_outer = layer < eighth || layer >= self.num_hidden_layers - eighth;
            (name.contains("attn_v") || name.contains("ffn_down")) && (is_outer || (layer - eighth) % 3 == 2)
        });
        let wanted = if target == GgmlDType::Q4K && is_sensitive { GgmlDType::Q6K } else { target };
        [wanted, GgmlDType::Q8_0]
            .into_iter()
            .find(|kind| width % kind.block_size() == 0)
            .unwrap_or(GgmlDType::F32)
    }

    /// GGUF's Llama rotates neighbouring values, where transformers pairs the halves of a head.
    fn arrange(&self, name: &str, tensor: Tensor) -> candle_core::Result<Tensor> {
        if self.model_type != "llama" || !(name.contains(".attn_q.") || name.contains(".attn_k.")) {
            return Ok(tensor);
        }
        let width = self.head_width() as usize;
        tensor.reshape((tensor.dim(0)? / width, 2, width / 2, ()))?.transpose(1, 2)?.reshape(tensor.shape())
    }
}

fn target(quantisation: Option<&str>) -> Result<(&'static str, GgmlDType)> {
    let tag = quantisation.unwrap_or(DEFAULT_QUANTISATION);
    TARGETS.into_iter().find(|(name, _)| *name == tag).ok_or_else(|| {
        fatal(format!("safetensors cannot be converted to `{tag}`"))
            .with_hint(format!("use one of {}", TARGETS.map(|(name, _)| name).join(", ")))
    })
}

/// A tensor's layer, and its name in GGUF.
fn rename(source: &str) -> Option<(Option<u32>, String)> {
    let (stem, role) = source.rsplit_once('.').filter(|(_, role)| matches!(*role, "weight" | "bias"))?;
    let part = |stem| Some(PARTS.iter().find(|(name, _)| *name == stem)?.1);
    match stem.strip_prefix("model.layers.").and_then(|rest| rest.split_once('.')) {
        Some((layer, stem)) => {
            Some((Some(layer.parse().ok()?), format!("blk.{layer}.{}.{role}", part(stem)?)))
        }
        None => Some((None, format!("{}.{role}", part(stem)?))),
    }
}

fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(|error| unreadable(path, error))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_str(&read_text(path)?).map_err(|error| corrupt(path, error))
}
