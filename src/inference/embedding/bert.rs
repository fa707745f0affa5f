//! A BERT encoder with mean pooling, for inference on the CPU.
//!
//! The tokens of a batch are packed end to end, so nothing is spent on padding: only attention
//! needs to know where one text stops.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use serde::Deserialize;

use super::kernels;
use crate::util::simd::vectorised;

const MAX_TRANSPOSED_ROWS: usize = 48;

#[derive(Deserialize)]
pub(super) struct Config {
    model_type: String,
    hidden_act: String,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    pub max_position_embeddings: usize,
    type_vocab_size: usize,
    vocab_size: usize,
    layer_norm_eps: f32,
}

pub(super) struct Bert {
    config: Config,
    word_embeddings: Tensor,
    /// With the embedding of the first segment added in.
    position_embeddings: Tensor,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

struct Layer {
    qkv: Linear,
    attention_output: Linear,
    attention_norm: LayerNorm,
    intermediate: Linear,
    output: Linear,
    output_norm: LayerNorm,
}

struct Linear {
    weight: Tensor,
    bias: Vec<f32>,
}

struct LayerNorm {
    weight: Vec<f32>,
    bias: Vec<f32>,
    epsilon: f32,
}

impl Bert {
    pub(super) fn load(config: Config, weights: &VarBuilder) -> Result<Self> {
        ensure!(
            config.model_type == "bert" && config.hidden_act == "gelu",
            "only BERT models with GELU run in-process; serve this one and set embeddings.provider = \"openai\""
        );
        let width = config.hidden_size;
        let head_count = config.num_attention_heads;
        ensure!(
            width > 0 && width.is_multiple_of(head_count),
            "config.json has {head_count} heads for a width of {width}"
        );
        let tables = weights.pp("embeddings");
        let load_table = |name: &str, rows: usize| tables.pp(name).get((rows, width), "weight");
        let segment = load_table("token_type_embeddings", config.type_vocab_size)?.get(0)?;
        let layers =
            (0..config.num_hidden_layers).map(|index| Layer::load(&config, &weights.pp("encoder.layer").pp(index)));
        Ok(Self {
            word_embeddings: load_table("word_embeddings", config.vocab_size)?,
            position_embeddings: load_table("position_embeddings", config.max_position_embeddings)?
                .broadcast_add(&segment)?,
            norm: LayerNorm::load(&config, &tables)?,
            layers: layers.collect::<Result<_>>()?,
            config,
        })
    }

    /// For each text, the sum of its tokens' last hidden states.
    pub(super) fn embed(&self, texts: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let width = self.config.hidden_size;
        let look_up = |table: &Tensor, rows: Vec<u32>| table.index_select(&Tensor::new(rows, &Device::Cpu)?, 0);
        let positions = texts.iter().flat_map(|tokens| 0..tokens.len() as u32).collect();
        let states =
            (look_up(&self.word_embeddings, texts.concat())? + look_up(&self.position_embeddings, positions)?)?;
        let mut states = states.flatten_all()?.to_vec1()?;
        self.norm.apply(&mut states);

        let mut spans = Vec::with_capacity(texts.len());
        let mut offset = 0;
        for tokens in texts {
            let end = offset + tokens.len() * width;
            spans.push((offset, end));
            offset = end;
        }
        for layer in &self.layers {
            let qkv = layer.qkv.apply(states.clone())?;
            let mut context = vec![0.0; states.len()];
            for &(start, end) in &spans {
                vectorised!(kernels::apply_self_attention(
                    &qkv[3 * start..3 * end],
                    &mut context[start..end],
                    width,
                    self.config.num_attention_heads,
                ));
            }
            kernels::add_scaled(&mut states, &layer.attention_output.apply(context)?, 1.0);
            layer.attention_norm.apply(&mut states);

            let mut intermediate = layer.intermediate.apply(states.clone())?;
            vectorised!(kernels::apply_gelu(&mut intermediate));
            kernels::add_scaled(&mut states, &layer.output.apply(intermediate)?, 1.0);
            layer.output_norm.apply(&mut states);
        }
        let sum_tokens = |&(start, end): &(usize, usize)| {
            let mut sum = vec![0.0; width];
            for token in states[start..end].chunks_exact(width) {
                kernels::add_scaled(&mut sum, token, 1.0);
            }
            sum
        };
        Ok(spans.iter().map(sum_tokens).collect())
    }
}

impl Layer {
    fn load(config: &Config, weights: &VarBuilder) -> Result<Self> {
        let width = config.hidden_size;
        let intermediate_width = config.intermediate_size;
        let qkv = ["attention.self.query", "attention.self.key", "attention.self.value"];
        Ok(Self {
            qkv: Linear::load(weights, &qkv, width, width)?,
            attention_output: Linear::load(weights, &["attention.output.dense"], width, width)?,
            attention_norm: LayerNorm::load(config, &weights.pp("attention.output"))?,
            intermediate: Linear::load(weights, &["intermediate.dense"], width, intermediate_width)?,
            output: Linear::load(weights, &["output.dense"], intermediate_width, width)?,
            output_norm: LayerNorm::load(config, &weights.pp("output"))?,
        })
    }
}

impl Linear {
    /// Several `names` become one product, with their outputs side by side.
    fn load(weights: &VarBuilder, names: &[&str], input_width: usize, output_width: usize) -> Result<Self> {
        let mut matrices = Vec::new();
        let mut bias = Vec::new();
        for name in names {
            matrices.push(weights.pp(name).get((output_width, input_width), "weight")?);
            bias.extend(weights.pp(name).get(output_width, "bias")?.to_vec1::<f32>()?);
        }
        Ok(Self { weight: Tensor::cat(&matrices, 0)?, bias })
    }

    fn apply(&self, rows: Vec<f32>) -> Result<Vec<f32>> {
        let input_width = self.weight.dim(1)?;
        let row_count = rows.len() / input_width;
        let rows = Tensor::from_vec(rows, (row_count, input_width), &Device::Cpu)?;
        // The product repacks its right-hand side, which for a short query should not be the weights.
        let product = if row_count <= MAX_TRANSPOSED_ROWS {
            self.weight.matmul(&rows.t()?)?.t()?
        } else {
            rows.matmul(&self.weight.t()?)?
        };
        let mut rows = product.flatten_all()?.to_vec1()?;
        kernels::add_bias(&mut rows, &self.bias);
        Ok(rows)
    }
}

impl LayerNorm {
    fn load(config: &Config, weights: &VarBuilder) -> Result<Self> {
        let load_parameter = |name| weights.pp("LayerNorm").get(config.hidden_size, name)?.to_vec1();
        Ok(Self { weight: load_parameter("weight")?, bias: load_parameter("bias")?, epsilon: config.layer_norm_eps })
    }

    fn apply(&self, rows: &mut [f32]) {
        vectorised!(kernels::apply_layer_norm(rows, &self.weight, &self.bias, self.epsilon));
    }
}

pub(super) fn read_weights(path: &Path) -> Result<VarBuilder<'static>> {
    let tensors = candle_core::safetensors::load(path, &Device::Cpu).context("cannot read model.safetensors")?;
    Ok(VarBuilder::from_tensors(tensors, DType::F32, &Device::Cpu))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use candle_transformers::models::bert;

    use super::*;

    #[test]
    fn packed_texts_get_the_vectors_of_the_reference_implementation() -> Result<()> {
        let config = r#"{"model_type": "bert", "hidden_act": "gelu", "hidden_size": 24, "intermediate_size": 40,
            "num_attention_heads": 2, "num_hidden_layers": 2, "max_position_embeddings": 16, "type_vocab_size": 2,
            "vocab_size": 30, "layer_norm_eps": 1e-12, "hidden_dropout_prob": 0.0, "initializer_range": 0.02,
            "pad_token_id": 0}"#;
        let variables = candle_nn::VarMap::new();
        let weights = VarBuilder::from_varmap(&variables, DType::F32, &Device::Cpu);
        let reference = bert::BertModel::load(weights.clone(), &serde_json::from_str(config)?)?;
        let mut rng = fastrand::Rng::with_seed(7);
        for (_, variable) in BTreeMap::from_iter(variables.data().lock().unwrap().clone()) {
            let values = (0..variable.elem_count()).map(|_| 2.0 * rng.f32() - 1.0).collect();
            variable.set(&Tensor::from_vec(values, variable.shape(), &Device::Cpu)?)?;
        }

        let texts = [vec![1, 7, 29, 4, 2], vec![3], vec![9, 9, 12, 5, 20, 21, 22, 6, 2]];
        let model = Bert::load(serde_json::from_str(config)?, &weights)?;
        let long_batch: Vec<_> = texts.iter().cycle().take(MAX_TRANSPOSED_ROWS * texts.len()).cloned().collect();
        let packed = [model.embed(&texts)?, model.embed(&long_batch)?].concat();
        assert_eq!(packed.len(), texts.len() + long_batch.len());
        for (tokens, actual) in texts.iter().cycle().zip(packed) {
            let tokens = Tensor::new(&tokens[..], &Device::Cpu)?.unsqueeze(0)?;
            let expected = reference.forward(&tokens, &tokens.zeros_like()?, None)?.sum(1)?.flatten_all()?;
            let error = (expected - Tensor::new(actual, &Device::Cpu)?)?.abs()?.max_all()?.to_scalar::<f32>()?;
            assert!(error < 1e-3, "off by {error}");
        }
        Ok(())
    }
}
