//! Whisper's encoder and decoder. Activations are `[positions, width]`.
//!
//! The decoder reads all its weights for each token, and memory is what it waits for, so they are kept at 8 bits.

use candle_core::quantized::GgmlDType::{self, F32, Q8_0};
use candle_core::quantized::{QMatMul, QTensor};
use candle_core::{Device, Module, Result, Tensor, bail};
use candle_nn::{Conv1d, Conv1dConfig, LayerNorm, VarBuilder, conv1d, layer_norm};
use serde::Deserialize;
use strands_core::CancellationToken;

const EPSILON: f64 = 1e-5;
/// In every size of the model.
const HEAD_WIDTH: usize = 64;

/// From `config.json`.
#[derive(Deserialize)]
pub(super) struct Shape {
    pub(super) num_mel_bins: usize,
    pub(super) max_source_positions: usize,
    pub(super) max_target_positions: usize,
    d_model: usize,
    encoder_layers: usize,
    decoder_layers: usize,
    vocab_size: usize,
}

pub(super) struct Network {
    convolutions: [Conv1d; 2],
    encoder: Stack,
    decoder: Stack,
    embeddings: QMatMul,
}

struct Stack {
    positions: Tensor,
    layers: Vec<Layer>,
    norm: LayerNorm,
}

struct Layer {
    attention: Attention,
    /// Only the decoder attends to the sound.
    cross_attention: Option<Attention>,
    norm: LayerNorm,
    up: Linear,
    down: Linear,
}

struct Attention {
    norm: LayerNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    out: Linear,
}

struct Linear {
    weight: QMatMul,
    bias: Option<Tensor>,
}

/// Keys and values, each `[heads, positions, HEAD_WIDTH]`.
struct Memory(Tensor, Tensor);

/// What the decoder keeps between tokens, for each layer.
pub(super) struct Cache {
    sound: Vec<Option<Memory>>,
    text: Vec<Option<Memory>>,
    length: usize,
}

impl Network {
    pub(super) fn load(shape: &Shape, weights: &VarBuilder) -> Result<Self> {
        let (encoder, decoder, width) =
            (weights.pp("model.encoder"), weights.pp("model.decoder"), shape.d_model);
        let stride = |stride| Conv1dConfig { padding: 1, stride, ..Default::default() };
        Ok(Self {
            convolutions: [
                conv1d(shape.num_mel_bins, width, 3, stride(1), encoder.pp("conv1"))?,
                conv1d(width, width, 3, stride(2), encoder.pp("conv2"))?,
            ],
            encoder: Stack::load(&encoder, shape.encoder_layers, shape.max_source_positions, width)?,
            decoder: Stack::load(&decoder, shape.decoder_layers, shape.max_target_positions, width)?,
            embeddings: matrix(&decoder.pp("embed_tokens"), (shape.vocab_size, width), Q8_0)?,
        })
    }

    /// Encodes a spectrogram, for the decoder to start from.
    pub(super) fn listen(&self, spectrogram: &Tensor, cancel: &CancellationToken) -> Result<Cache> {
        let mut x = spectrogram.unsqueeze(0)?;
        for convolution in &self.convolutions {
            x = convolution.forward(&x)?.gelu_erf()?;
        }
        x = x.squeeze(0)?.t()?.contiguous()?;
        x = (&x + self.encoder.positions.narrow(0, 0, x.dim(0)?)?)?;
        for layer in &self.encoder.layers {
            x = layer.forward(&x, &mut None, None, cancel)?;
        }
        x = self.encoder.norm.forward(&x)?;
        let layers = &self.decoder.layers;
        let sound =
            layers.iter().map(|layer| layer.cross_attention.as_ref().map(|it| it.memory(&x)).transpose());
        Ok(Cache {
            sound: sound.collect::<Result<_>>()?,
            text: layers.iter().map(|_| None).collect(),
            length: 0,
        })
    }

    /// Adds a token to the text. One at a time, no mask is needed.
    pub(super) fn read(&self, token: u32, cache: &mut Cache, cancel: &CancellationToken) -> Result<Tensor> {
        let position = self.decoder.positions.narrow(0, cache.length, 1)?;
        let mut x = (self.embeddings.embedding(&Tensor::new(&[token], &Device::Cpu)?)? + position)?;
        for ((layer, text), sound) in self.decoder.layers.iter().zip(&mut cache.text).zip(&cache.sound) {
            x = layer.forward(&x, text, sound.as_ref(), cancel)?;
        }
        cache.length += 1;
        self.decoder.norm.forward(&x)
    }

    /// The probability of each next token, from what [`Self::read`] gave. This is most of a token's cost.
    pub(super) fn predict(&self, state: &Tensor) -> Result<Vec<f32>> {
        candle_nn::ops::softmax_last_dim(&self.embeddings.forward(state)?)?.squeeze(0)?.to_vec1()
    }
}

impl Stack {
    fn load(weights: &VarBuilder, layers: usize, positions: usize, width: usize) -> Result<Self> {
        let layer = |index| Layer::load(&weights.pp("layers").pp(index), width);
        Ok(Self {
            positions: weights.get((positions, width), "embed_positions.weight")?,
            layers: (0..layers).map(layer).collect::<Result<_>>()?,
            norm: layer_norm(width, EPSILON, weights.pp("layer_norm"))?,
        })
    }
}

impl Layer {
    fn load(weights: &VarBuilder, width: usize) -> Result<Self> {
        let is_decoder = weights.contains_tensor("encoder_attn.k_proj.weight");
        let dtype = if is_decoder { Q8_0 } else { F32 };
        let cross_attention = is_decoder.then(|| Attention::load(weights, "encoder_attn", width, dtype, F32));
        Ok(Self {
            attention: Attention::load(weights, "self_attn", width, dtype, dtype)?,
            cross_attention: cross_attention.transpose()?,
            norm: layer_norm(width, EPSILON, weights.pp("final_layer_norm"))?,
            up: Linear::load(&weights.pp("fc1"), (4 * width, width), dtype)?,
            down: Linear::load(&weights.pp("fc2"), (width, 4 * width), dtype)?,
        })
    }

    fn forward(
        &self,
        x: &Tensor,
        past: &mut Option<Memory>,
        sound: Option<&Memory>,
        cancel: &CancellationToken,
    ) -> Result<Tensor> {
        if cancel.is_cancelled() {
            bail!("cancelled");
        }
        let normed = self.attention.norm.forward(x)?;
        let memory = match (past.take(), self.attention.memory(&normed)?) {
            (Some(old), new) => Memory(Tensor::cat(&[old.0, new.0], 1)?, Tensor::cat(&[old.1, new.1], 1)?),
            (None, new) => new,
        };
        let mut x = (x + self.attention.attend(&normed, past.insert(memory))?)?;
        if let Some((attention, sound)) = self.cross_attention.as_ref().zip(sound) {
            x = (&x + attention.attend(&attention.norm.forward(&x)?, sound)?)?;
        }
        &x + x.apply(&self.norm)?.apply(&self.up)?.gelu_erf()?.apply(&self.down)?
    }
}

impl Attention {
    fn load(
        layer: &VarBuilder,
        name: &str,
        width: usize,
        dtype: GgmlDType,
        memory_dtype: GgmlDType,
    ) -> Result<Self> {
        let linear = |part, dtype| Linear::load(&layer.pp(name).pp(part), (width, width), dtype);
        Ok(Self {
            norm: layer_norm(width, EPSILON, layer.pp(format!("{name}_layer_norm")))?,
            query: linear("q_proj", dtype)?,
            key: linear("k_proj", memory_dtype)?,
            value: linear("v_proj", memory_dtype)?,
            out: linear("out_proj", dtype)?,
        })
    }

    fn memory(&self, x: &Tensor) -> Result<Memory> {
        Ok(Memory(by_head(&self.key.forward(x)?)?, by_head(&self.value.forward(x)?)?))
    }

    fn attend(&self, x: &Tensor, Memory(keys, values): &Memory) -> Result<Tensor> {
        let queries = by_head(&(self.query.forward(x)? / (HEAD_WIDTH as f64).sqrt())?)?;
        let mixed = candle_nn::ops::softmax_last_dim(&queries.matmul(&keys.t()?)?)?.matmul(values)?;
        self.out.forward(&mixed.transpose(0, 1)?.flatten_from(1)?)
    }
}

impl Linear {
    fn load(weights: &VarBuilder, shape: (usize, usize), dtype: GgmlDType) -> Result<Self> {
        let bias = weights.contains_tensor("bias").then(|| weights.get(shape.0, "bias"));
        Ok(Self { weight: matrix(weights, shape, dtype)?, bias: bias.transpose()? })
    }
}

impl Module for Linear {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let product = self.weight.forward(x)?;
        self.bias.iter().try_fold(product, |product, bias| product.broadcast_add(bias))
    }
}

fn matrix(weights: &VarBuilder, shape: (usize, usize), dtype: GgmlDType) -> Result<QMatMul> {
    QMatMul::from_qtensor(QTensor::quantize(&weights.get(shape, "weight")?, dtype)?)
}

fn by_head(x: &Tensor) -> Result<Tensor> {
    x.reshape((x.dim(0)?, (), HEAD_WIDTH))?.transpose(0, 1)?.contiguous()
}
