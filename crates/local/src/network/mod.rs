//! A decoder-only transformer of the Llama kind: from tokens to the next token's logits.

mod attention;
mod shape;

use attention::{Head, Projections, attend};
use candle_core::quantized::QMatMul;
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::ops::rms_norm;
use candle_nn::rotary_emb::{rope, rope_i};
use rayon::prelude::*;
pub(crate) use shape::{Architecture, Shape};
use strands_core::CancellationToken;

use crate::error::{Result, cancelled, fatal};
use crate::gguf::Gguf;

/// Enough tokens to make reading the weights cheap, and few enough that a layer is quick to finish on a cancel.
const BATCH: usize = 64;

pub(crate) struct Network {
    shape: Shape,
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: Tensor,
    output: QMatMul,
    /// Radians per position, for each pair of values in a head.
    frequencies: Vec<f32>,
}

/// What the network remembers of the tokens that it last saw.
#[derive(Default)]
pub(crate) struct Cache {
    tokens: Vec<u32>,
    heads: Vec<Head>,
}

struct Layer {
    attention_norm: Tensor,
    query: Linear,
    key: Linear,
    value: Linear,
    query_norm: Option<Tensor>,
    key_norm: Option<Tensor>,
    attention_output: Linear,
    inner_norm: Tensor,
    gate: Linear,
    up: Linear,
    down: Linear,
}

struct Linear {
    weight: QMatMul,
    bias: Option<Tensor>,
}

/// Where a batch stands in the sequence.
struct Position {
    past: usize,
    cos: Tensor,
    sin: Tensor,
}

impl Network {
    pub(crate) fn load(file: &Gguf, shape: Shape, cancel: &CancellationToken) -> Result<Self> {
        let layer =
            |index| if cancel.is_cancelled() { Err(cancelled()) } else { Layer::load(file, &shape, index) };
        let layers = (0..shape.layers).into_par_iter().map(layer).collect::<Result<_>>()?;
        let table = |name| {
            let tensor = file.tensor(name, &[shape.vocabulary, shape.width])?;
            QMatMul::from_qtensor(tensor).map_err(|error| file.corrupt(error))
        };
        let embedding = table("token_embd.weight")?;
        let output =
            file.dims("output.weight").map_or_else(|| Ok(embedding.clone()), |_| table("output.weight"))?;

        let pairs = shape.head_width / 2;
        let divisors = optional_vector(file, "rope_freqs.weight", pairs)?.and_then(|t| t.to_vec1().ok());
        let frequency = |pair: usize| {
            let divisor = divisors.as_ref().map_or(1.0, |divisors: &Vec<f32>| divisors[pair]);
            (shape.rope_base.powf(pair as f32 / pairs as f32) * divisor * shape.rope_divisor).recip()
        };
        let frequencies = (0..pairs).map(frequency).collect();
        let norm = vector(file, "output_norm.weight", shape.width)?;
        Ok(Self { shape, embedding, layers, norm, output, frequencies })
    }

    /// The logits of the token after `tokens`, which are not empty. Only what `cache` lacks is computed.
    ///
    /// A cancel takes effect within one layer, and leaves the batches that were finished in the cache.
    pub(crate) fn predict(
        &self,
        tokens: &[u32],
        cache: &mut Cache,
        cancel: &CancellationToken,
    ) -> Result<Vec<f32>> {
        let failed = |error: candle_core::Error| fatal(format!("the model failed to run: {error}"));
        cache.tokens.truncate(cache.reusable(tokens));
        cache.heads.resize_with(self.layers.len() * self.shape.kv_heads, Head::default);
        let mut last = None;
        for batch in tokens[cache.tokens.len()..].chunks(BATCH) {
            last = Some(self.advance(batch, cache, cancel).map_err(failed)?.ok_or_else(cancelled)?);
            cache.tokens.extend(batch);
        }
        let last = last.expect("the last token is never reused");
        let logits =
            rms_norm(&last, &self.norm, self.shape.epsilon).and_then(|last| self.output.forward(&last));
        logits.and_then(|logits| logits.flatten_all()?.to_vec1()).map_err(failed)
    }

    /// The state of the batch's last token after every layer, or `None` on a cancel.
    fn advance(
        &self,
        batch: &[u32],
        cache: &mut Cache,
        cancel: &CancellationToken,
    ) -> candle_core::Result<Option<Tensor>> {
        let past = cache.tokens.len();
        let angles =
            (past..past + batch.len()).flat_map(|at| self.frequencies.iter().map(move |f| at as f32 * f));
        let angles = Tensor::from_iter(angles, &Device::Cpu)?.reshape((batch.len(), ()))?;
        let position = Position { past, cos: angles.cos()?, sin: angles.sin()? };

        let mut state = self.embedding.embedding(&Tensor::new(batch, &Device::Cpu)?)?;
        let mut layers = self.layers.iter().zip(cache.heads.chunks_mut(self.shape.kv_heads)).peekable();
        while let Some((layer, heads)) = layers.next() {
            if cancel.is_cancelled() {
                return Ok(None);
            }
            state = (layer.attend(&state, &self.shape, &position, heads)? + state)?;
            if layers.peek().is_none() {
                state = state.narrow(0, batch.len() - 1, 1)?;
            }
            state = (layer.transform(&state, self.shape.epsilon)? + state)?;
        }
        Ok(Some(state))
    }
}

impl Cache {
    /// How many of `tokens` need no computing. The last always does, for its logits.
    pub(crate) fn reusable(&self, tokens: &[u32]) -> usize {
        let earlier = &tokens[..tokens.len().saturating_sub(1)];
        self.tokens.iter().zip(earlier).take_while(|(cached, wanted)| cached == wanted).count()
    }
}

impl Layer {
    fn load(file: &Gguf, shape: &Shape, index: usize) -> Result<Self> {
        let &Shape { width, inner_width, heads, kv_heads, head_width, .. } = shape;
        let weight = |part: &str| format!("blk.{index}.{part}.weight");
        let linear =
            |part: &str, outputs, inputs| Linear::load(file, &format!("blk.{index}.{part}"), outputs, inputs);
        Ok(Self {
            attention_norm: vector(file, &weight("attn_norm"), width)?,
            query: linear("attn_q", heads * head_width, width)?,
            key: linear("attn_k", kv_heads * head_width, width)?,
            value: linear("attn_v", kv_heads * head_width, width)?,
            query_norm: optional_vector(file, &weight("attn_q_norm"), head_width)?,
            key_norm: optional_vector(file, &weight("attn_k_norm"), head_width)?,
            attention_output: linear("attn_output", width, heads * head_width)?,
            inner_norm: vector(file, &weight("ffn_norm"), width)?,
            gate: linear("ffn_gate", inner_width, width)?,
            up: linear("ffn_up", inner_width, width)?,
            down: linear("ffn_down", width, inner_width)?,
        })
    }

    fn attend(
        &self,
        state: &Tensor,
        shape: &Shape,
        Position { past, cos, sin }: &Position,
        heads: &mut [Head],
    ) -> candle_core::Result<Tensor> {
        let (tokens, width) = (state.dim(0)?, shape.head_width);
        let input = rms_norm(state, &self.attention_norm, shape.epsilon)?;
        let by_head = |linear: &Linear| {
            linear.apply(&input)?.reshape((1, tokens, (), width))?.transpose(1, 2)?.contiguous()
        };
        let rotated = |linear: &Linear, norm: &Option<Tensor>| {
            let mut heads = by_head(linear)?;
            if let Some(norm) = norm {
                heads = rms_norm(&heads, norm, shape.epsilon)?;
            }
            let rotate = if shape.architecture == Architecture::Llama { rope_i } else { rope };
            rotate(&heads, cos, sin)?.flatten_all()?.to_vec1::<f32>()
        };
        let (queries, keys) =
            (&rotated(&self.query, &self.query_norm)?, &rotated(&self.key, &self.key_norm)?);
        let values = &by_head(&self.value)?.flatten_all()?.to_vec1()?;
        let mixed = attend(heads, *past, width, Projections { queries, keys, values });
        let mixed = Tensor::from_vec(mixed, (shape.heads, tokens, width), &Device::Cpu)?;
        self.attention_output.apply(&mixed.transpose(0, 1)?.reshape((tokens, ()))?)
    }

    fn transform(&self, state: &Tensor, epsilon: f32) -> candle_core::Result<Tensor> {
        let input = rms_norm(state, &self.inner_norm, epsilon)?;
        self.down.apply(&(self.gate.apply(&input)?.silu()? * self.up.apply(&input)?)?)
    }
}

impl Linear {
    fn load(file: &Gguf, name: &str, outputs: usize, inputs: usize) -> Result<Self> {
        let tensor = file.tensor(&format!("{name}.weight"), &[outputs, inputs])?;
        let prepare = || {
            let weight = QMatMul::from_qtensor(tensor)?;
            // candle repacks a matrix on its first use, on one thread. Here, every thread is busy with one.
            weight.forward(&Tensor::zeros((2, inputs), DType::F32, &Device::Cpu)?).map(|_| weight)
        };
        let weight = prepare().map_err(|error| file.corrupt(error))?;
        Ok(Self { weight, bias: optional_vector(file, &format!("{name}.bias"), outputs)? })
    }

    fn apply(&self, input: &Tensor) -> candle_core::Result<Tensor> {
        let product = self.weight.forward(input)?;
        self.bias.iter().try_fold(product, |product, bias| product.broadcast_add(bias))
    }
}

fn vector(file: &Gguf, name: &str, length: usize) -> Result<Tensor> {
    file.tensor(name, &[length])?.dequantize(&Device::Cpu).map_err(|error| file.corrupt(error))
}

fn optional_vector(file: &Gguf, name: &str, length: usize) -> Result<Option<Tensor>> {
    file.dims(name).map(|_| vector(file, name, length)).transpose()
}
