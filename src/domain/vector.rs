//! Embedding vectors, quantised to one byte per component.

use rustc_hash::FxHashMap;

use crate::util::simd::vectorised;

/// `ContentHash::get_prefix` of the memory that a vector belongs to.
pub(crate) type VectorKey = i64;
pub(crate) type VectorMap = FxHashMap<VectorKey, Vector>;

/// Components are scaled so that the largest is ±127, which moves a cosine by less than 0.003.
#[derive(Clone, Debug, PartialEq)]
pub struct Vector {
    components: Box<[i8]>,
    inverse_norm: f32,
}

/// The sign of each of a vector's first 384 components. Vectors at a small angle differ in few of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct SignBits([u64; 6]);

impl Vector {
    /// Returns `None` if `components` is empty, all zero or not finite.
    pub fn new(components: &[f32]) -> Option<Self> {
        if !components.iter().all(|component| component.is_finite()) {
            return None;
        }
        let scale = 127.0 / components.iter().fold(0.0_f32, |largest, component| largest.max(component.abs()));
        let quantize = |component: &f32| (component * scale + 0.5_f32.copysign(*component)) as i8;
        Self::from_components(components.iter().map(quantize).collect())
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::from_components(bytemuck::cast_slice(bytes).into())
    }

    fn from_components(components: Box<[i8]>) -> Option<Self> {
        let squared_norm = compute_dot_product(&components, &components);
        (squared_norm > 0).then(|| Self { components, inverse_norm: (squared_norm as f32).sqrt().recip() })
    }

    /// Returns the sum of two vectors, each scaled to its given length, and the length of that sum.
    pub fn compute_weighted_sum([(a, a_length), (b, b_length)]: [(&Self, f32); 2]) -> Option<(Self, f32)> {
        let a_scale = a_length * a.inverse_norm;
        let b_scale = b_length * b.inverse_norm;
        let pairs = a.components.iter().zip(&b.components);
        let sum: Vec<f32> = pairs.map(|(&a, &b)| f32::from(a) * a_scale + f32::from(b) * b_scale).collect();
        Some((Self::new(&sum)?, sum.iter().map(|component| component * component).sum::<f32>().sqrt()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.components)
    }

    /// Returns 0 for vectors of different dimensions, which come from different models.
    pub fn compute_cosine(&self, other: &Self) -> f32 {
        if self.components.len() != other.components.len() {
            return 0.0;
        }
        vectorised!(compute_dot_product(&self.components, &other.components)) as f32
            * (self.inverse_norm * other.inverse_norm)
    }

    pub fn to_sign_bits(&self) -> SignBits {
        SignBits::from_components(self.as_bytes())
    }

    /// Returns a weighted Hamming distance to each of `others`. By magnitude, the top third of the components of `self`
    /// has weight 2, the middle third 1 and the bottom third 0.
    pub fn estimate_distances<K: Copy>(&self, others: &[(SignBits, K)]) -> Vec<(u32, K)> {
        let mut magnitudes: Vec<u8> = self.components.iter().map(|component| component.unsigned_abs()).collect();
        magnitudes.sort_unstable();
        let [upper_two_thirds_mask, upper_third_mask] = [1, 2].map(|tercile| {
            let min_magnitude = magnitudes[magnitudes.len() * tercile / 3];
            let mask_bytes =
                self.components.iter().map(|component| u8::from(component.unsigned_abs() >= min_magnitude) << 7);
            SignBits::from_components(&mask_bytes.collect::<Vec<_>>())
        });
        let sign_bits = self.to_sign_bits();
        let mut distances = Vec::with_capacity(others.len());
        vectorised!(for (other, key) in others {
            distances.push((
                sign_bits.compute_masked_distance(other, &upper_two_thirds_mask)
                    + sign_bits.compute_masked_distance(other, &upper_third_mask),
                *key,
            ));
        });
        distances
    }
}

/// Integer sums are exact, so a cosine is the same on every machine.
#[inline(always)]
fn compute_dot_product(a: &[i8], b: &[i8]) -> i32 {
    let mut sum = 0_i32;
    for (&a, &b) in a.iter().zip(b) {
        sum = sum.wrapping_add(i32::from(a) * i32::from(b));
    }
    sum
}

impl SignBits {
    pub fn from_components(components: &[u8]) -> Self {
        let mut words = [0; 6];
        for (word, chunk) in words.iter_mut().zip(components.chunks(64)) {
            *word = chunk.iter().enumerate().fold(0, |word, (bit, byte)| word | u64::from(byte >> 7) << bit);
        }
        Self(words)
    }

    /// Returns 24 of the bits. The samples for `sample_index` 0 to 15 are disjoint.
    pub fn sample_bits(&self, sample_index: usize) -> u32 {
        let nibbles = self.0.iter().map(|word| (word >> (sample_index % 16 * 4)) as u32 & 0xf);
        nibbles.fold(0, |sample, nibble| sample << 4 | nibble)
    }

    #[inline(always)]
    pub fn compute_distance(&self, other: &Self) -> u32 {
        self.compute_masked_distance(other, &Self([u64::MAX; 6]))
    }

    #[inline(always)]
    fn compute_masked_distance(&self, other: &Self, mask: &Self) -> u32 {
        let mut differing_count = 0;
        for index in 0..self.0.len() {
            differing_count += ((self.0[index] ^ other.0[index]) & mask.0[index]).count_ones();
        }
        differing_count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantization_preserves_cosines() {
        let mut rng = fastrand::Rng::with_seed(1);
        let a: Vec<f32> = (0..384).map(|_| rng.f32() - 0.5).collect();
        let b: Vec<f32> = a.iter().map(|component| component + rng.f32() - 0.5).collect();
        let dot_product = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let expected = dot_product(&a, &b) / (dot_product(&a, &a) * dot_product(&b, &b)).sqrt();
        assert!((Vector::new(&a).unwrap().compute_cosine(&Vector::new(&b).unwrap()) - expected).abs() < 0.003);
    }

    #[test]
    fn empty_zero_and_non_finite_vectors_are_rejected() {
        for components in [&[][..], &[0.0, 0.0], &[1.0, f32::NAN], &[f32::INFINITY]] {
            assert_eq!(Vector::new(components), None);
        }
    }
}
