//! The parts of a transformer layer that lie between its matrix products, each in one pass.
//!
//! candle runs these as chains of scalar operations that cost more than the products themselves.
//! The loops here are written so that the compiler vectorises them.

const LANES: usize = 8;

/// Adds `bias` to each row.
#[inline(always)]
pub(super) fn add_bias(rows: &mut [f32], bias: &[f32]) {
    for row in rows.chunks_exact_mut(bias.len()) {
        add_scaled(row, bias, 1.0);
    }
}

#[inline(always)]
pub(super) fn add_scaled(sum: &mut [f32], values: &[f32], scale: f32) {
    for (total, value) in sum.iter_mut().zip(values) {
        *total += value * scale;
    }
}

#[inline(always)]
fn compute_dot_product(a: &[f32], b: &[f32]) -> f32 {
    let (a, a_rest) = a.as_chunks::<LANES>();
    let (b, b_rest) = b.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

#[inline(always)]
pub(super) fn apply_layer_norm(rows: &mut [f32], weight: &[f32], bias: &[f32], epsilon: f32) {
    let width = weight.len();
    let mean_weights = vec![1.0 / width as f32; width];
    for row in rows.chunks_exact_mut(width) {
        let mean = compute_dot_product(row, &mean_weights);
        for value in row.iter_mut() {
            *value -= mean;
        }
        let scale = (compute_dot_product(row, row) / width as f32 + epsilon).sqrt().recip();
        for ((value, weight), bias) in row.iter_mut().zip(weight).zip(bias) {
            *value = *value * scale * weight + bias;
        }
    }
}

/// `x · Φ(x)`, with erf from Abramowitz and Stegun 7.1.28, which needs no exponential and errs by 3e-7.
#[inline(always)]
pub(super) fn apply_gelu(values: &mut [f32]) {
    const ERF_COEFFICIENTS: [f32; 7] =
        [4.306_38e-5, 2.765_672e-4, 1.520_143e-4, 9.270_527e-3, 4.228_201e-2, 7.052_308e-2, 1.0];
    for value in values {
        let magnitude = value.abs();
        let x = magnitude * std::f32::consts::FRAC_1_SQRT_2;
        let mut power = ERF_COEFFICIENTS.iter().fold(0.0, |sum, coefficient| sum * x + coefficient);
        for _ in 0..4 {
            power *= power;
        }
        *value = 0.5 * (*value + magnitude - magnitude / power);
    }
}

/// Self-attention within one text. Each row of `qkv` is a token's query, key and value; `context` starts at zero.
#[inline(always)]
pub(super) fn apply_self_attention(qkv: &[f32], context: &mut [f32], width: usize, head_count: usize) {
    let head_width = width / head_count;
    let scale = (head_width as f32).sqrt().recip();
    let tokens: Vec<&[f32]> = qkv.chunks_exact(3 * width).collect();
    let mut weights = vec![0.0; tokens.len()];
    for start in (0..width).step_by(head_width) {
        let [query, key, value] = [0, 1, 2].map(|part| part * width + start..part * width + start + head_width);
        for (token, context) in tokens.iter().zip(context.chunks_exact_mut(width)) {
            for (weight, other) in weights.iter_mut().zip(&tokens) {
                *weight = compute_dot_product(&token[query.clone()], &other[key.clone()]) * scale;
            }
            apply_softmax(&mut weights);
            for (&weight, other) in weights.iter().zip(&tokens) {
                add_scaled(&mut context[query.clone()], &other[value.clone()], weight);
            }
        }
    }
}

#[inline(always)]
fn apply_softmax(values: &mut [f32]) {
    // Below this, `exp` gives subnormal numbers, which are slow to multiply and add nothing.
    const MIN_EXPONENT: f32 = -40.0;
    let max_value = values.iter().copied().fold(f32::MIN, f32::max);
    for value in values.iter_mut() {
        *value = (*value - max_value).max(MIN_EXPONENT).exp();
    }
    let scale = values.iter().sum::<f32>().recip();
    for value in values {
        *value *= scale;
    }
}
