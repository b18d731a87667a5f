//! Models in transformers' layout that are small enough to make in a test.
//!
//! Each byte is a token, whose id is its value. The markers and a script's words follow.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};

/// The last token of every prompt.
pub const START: &str = "<|assistant|>";
/// The token that ends a turn.
pub const END: &str = "<|im_end|>";
const TEMPLATE: &str =
    "{% for m in messages %}{{ m.role }}:{{ m.content }}<|im_end|>{% endfor %}<|assistant|>";

/// A model's files, which a test may change before it writes them.
pub struct TinyModel {
    pub config: Value,
    pub template: String,
    words: Vec<String>,
    tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl TinyModel {
    /// A model whose next token depends only on its last: each chain lists tokens that follow each other.
    /// Where chains disagree, it prefers the earlier.
    pub fn scripted(chains: &[&[&str]]) -> Self {
        let mut words = vec![START.to_owned(), END.to_owned()];
        let mut id_of = |word: &str| match (word.as_bytes(), words.iter().position(|known| known == word)) {
            (&[byte], _) => usize::from(byte),
            (_, Some(index)) => 256 + index,
            _ => {
                words.push(word.to_owned());
                255 + words.len()
            }
        };
        let width = 288;
        let mut output = vec![0.0_f32; width * width];
        for (rank, chain) in chains.iter().enumerate().rev() {
            for pair in chain.windows(2) {
                output[id_of(pair[1]) * width + id_of(pair[0])] = (chains.len() - rank) as f32;
            }
        }
        let config = json!({
            "model_type": "llama", "vocab_size": width, "hidden_size": width, "intermediate_size": 32,
            "num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 32,
        });
        let mut model = Self::new(config, |name, index| match name {
            "model.embed_tokens.weight" => f32::from(index / width == index % width),
            "lm_head.weight" => output[index],
            _ => f32::from(name.ends_with("norm.weight")),
        });
        model.words = words;
        model
    }

    /// A model of this configuration. `weight` is given a tensor's name and an index into it.
    pub fn new(mut config: Value, weight: impl Fn(&str, usize) -> f32) -> Self {
        config["max_position_embeddings"] = 8192.into();
        config["rms_norm_eps"] = 1e-6.into();
        let size = |key: &str| config[key].as_u64().expect("the configuration has every size") as usize;
        let (width, inner, head) = (size("hidden_size"), size("intermediate_size"), size("head_dim"));
        let (queries, keys) = (size("num_attention_heads") * head, size("num_key_value_heads") * head);
        let mut layer = vec![
            ("input_layernorm.weight", vec![width]),
            ("self_attn.q_proj.weight", vec![queries, width]),
            ("self_attn.k_proj.weight", vec![keys, width]),
            ("self_attn.v_proj.weight", vec![keys, width]),
            ("self_attn.o_proj.weight", vec![width, queries]),
            ("post_attention_layernorm.weight", vec![width]),
            ("mlp.gate_proj.weight", vec![inner, width]),
            ("mlp.up_proj.weight", vec![inner, width]),
            ("mlp.down_proj.weight", vec![width, inner]),
        ];
        layer.extend(match config["model_type"].as_str() {
            Some("qwen2") => vec![
                ("self_attn.q_proj.bias", vec![queries]),
                ("self_attn.k_proj.bias", vec![keys]),
                ("self_attn.v_proj.bias", vec![keys]),
            ],
            Some("qwen3") => {
                vec![("self_attn.q_norm.weight", vec![head]), ("self_attn.k_norm.weight", vec![head])]
            }
            _ => Vec::new(),
        });
        let table = vec![size("vocab_size"), width];
        let outer = [("model.embed_tokens", table.clone()), ("lm_head", table), ("model.norm", vec![width])];
        let layers = (0..size("num_hidden_layers")).flat_map(|index| {
            layer.iter().map(move |(name, shape)| (format!("model.layers.{index}.{name}"), shape.clone()))
        });
        let shapes = outer.into_iter().map(|(name, shape)| (format!("{name}.weight"), shape)).chain(layers);
        let tensors = shapes.map(|(name, shape): (String, Vec<usize>)| {
            let values = (0..shape.iter().product()).map(|index| weight(&name, index)).collect();
            (name, (shape, values))
        });
        Self {
            tensors: tensors.collect(),
            config,
            template: TEMPLATE.into(),
            words: vec![START.into(), END.into()],
        }
    }

    /// Every token's text, by id, as tokenizers spell it.
    pub fn tokens(&self) -> Vec<String> {
        let mut stand_ins = '\u{100}'..;
        let spell = |byte: u8| match byte {
            b'!'..=b'~' | 0xa1..=0xac | 0xae.. => char::from(byte).to_string(),
            _ => stand_ins.next().into_iter().collect(),
        };
        (0..=255).map(spell).chain(self.words.iter().cloned()).collect()
    }

    /// Each file's name and content.
    pub fn files(&self) -> Vec<(String, Vec<u8>)> {
        let vocab: Map<_, _> =
            self.tokens().into_iter().zip(0..256).map(|(text, id)| (text, id.into())).collect();
        let added = self.words.iter().zip(256..).map(|(word, id)| {
            json!({
                "id": id, "content": word, "special": word.starts_with("<|"),
                "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
            })
        });
        let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false});
        let tokenizer = json!({
            "version": "1.0", "added_tokens": added.collect::<Vec<_>>(), "pre_tokenizer": bytes, "decoder": bytes,
            "model": {"type": "BPE", "vocab": vocab, "merges": []},
        });
        let settings = json!({"eos_token": END, "chat_template": self.template});
        let texts = [
            ("config.json", &self.config),
            ("tokenizer.json", &tokenizer),
            ("tokenizer_config.json", &settings),
        ];
        let texts = texts.map(|(name, json)| (name.to_owned(), json.to_string().into_bytes()));
        texts.into_iter().chain([("model.safetensors".into(), self.safetensors())]).collect()
    }

    /// Writes the files into `dir`, which it makes.
    pub fn write(&self, dir: &Path) {
        std::fs::create_dir_all(dir).expect("a new directory");
        for (name, content) in self.files() {
            std::fs::write(dir.join(name), content).expect("a writable file");
        }
    }

    fn safetensors(&self) -> Vec<u8> {
        let (mut header, mut data) = (Map::new(), Vec::new());
        for (name, (shape, values)) in &self.tensors {
            let start = data.len();
            data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            header.insert(
                name.clone(),
                json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]}),
            );
        }
        let header = Value::Object(header).to_string();
        [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat()
    }
}
