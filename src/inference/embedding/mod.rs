//! Embeddings: a vector for each memory's claim, cached by content hash and model.
//!
//! Everything here is optional. When embeddings are off or unavailable, callers get no vectors and
//! use lexical matching; [`Embeddings::get_status`] reports the cause.

mod bert;
mod blob;
mod hub;
mod isolation;
mod kernels;
mod local;
mod nearest;
mod server;
mod source;
mod status;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rustc_hash::FxHashSet;

use self::isolation::{Rejection, TextResult};
use self::nearest::NearestNeighbourIndex;
use self::source::EmbeddingSource;
use crate::domain::diagnostic::FileDiagnostic;
use crate::domain::vector::{Vector, VectorKey, VectorMap};
use crate::settings::embeddings::EmbeddingSettings;
use crate::storage::index::Index;
use crate::storage::store::Store;
use crate::storage::vector_cache::{self, CorruptCacheError, VectorCache};
use crate::util::backoff::BackoffPolicy;
use crate::util::http_client::StatusError;
use crate::util::text::collapse_whitespace;
use crate::util::time::Time;

pub use status::EmbeddingStatus;

const BACKOFF_POLICY: BackoffPolicy =
    BackoffPolicy { initial_delay: Duration::from_secs(30), max_delay: Duration::from_hours(1) };

/// The number of stores whose [`Embeddings`] a process keeps between uses.
const MAX_CACHED_STORES: usize = 16;

/// One store's vectors. Construction opens no database and loads no model.
pub struct Embeddings {
    cache_path: PathBuf,
    settings: EmbeddingSettings,
    source: Option<EmbeddingSource>,
    /// With the inode of the file that it reads, to detect that the file was deleted or replaced.
    nearest_index: Mutex<Option<(Option<u64>, NearestNeighbourIndex)>>,
    noise_baseline: OnceLock<Vector>,
}

impl Embeddings {
    pub fn new(data_directory: &Path, settings: &EmbeddingSettings) -> Self {
        Self {
            cache_path: data_directory.join(vector_cache::VECTOR_CACHE_FILE),
            settings: settings.clone(),
            source: EmbeddingSource::new(settings),
            nearest_index: Mutex::default(),
            noise_baseline: OnceLock::new(),
        }
    }

    /// Returns an instance shared within the process, because [`Self::find_nearest`] extends its index incrementally.
    pub fn for_store(store: &Store) -> Arc<Self> {
        static RECENT_INSTANCES: Mutex<Vec<Arc<Embeddings>>> = Mutex::new(Vec::new());
        let data_directory = store.get_data_directory();
        let settings = &store.settings.embeddings;
        let mut recent = lock_ignoring_poison(&RECENT_INSTANCES);
        let cached = recent.iter().find(|cached| cached.cache_path.parent() == Some(data_directory));
        let embeddings = match cached {
            Some(cached) if cached.settings == *settings => cached.clone(),
            _ => Arc::new(Self::new(data_directory, settings)),
        };
        recent.retain(|cached| cached.cache_path != embeddings.cache_path);
        recent.insert(0, embeddings.clone());
        recent.truncate(MAX_CACHED_STORES);
        embeddings
    }

    /// Whether embeddings are on, and the model supports the text's script.
    pub fn can_embed(&self, text: &str) -> bool {
        self.source.as_ref().is_some_and(|source| source.can_embed(text))
    }

    pub fn is_enabled(&self) -> bool {
        self.source.is_some()
    }

    /// Embeds those of `claims` that have no vector yet, and returns whether all were processed.
    /// Setting `stop` ends it within about a second; what was embedded by then is kept.
    pub fn embed_missing<'a>(
        &self,
        claims: impl IntoIterator<Item = (VectorKey, &'a str)>,
        stop: &AtomicBool,
    ) -> Result<bool> {
        let Some(source) = &self.source else { return Ok(false) };
        let cache = VectorCache::open(&self.cache_path, &source.model_id)?;
        let claims: Vec<_> = claims.into_iter().collect();
        let mut known_keys = cache.find_cached_keys(claims.iter().map(|(key, _)| *key))?;
        known_keys.extend(cache.list_recently_rejected(Time::now())?);
        let missing = remove_known_keys(claims, known_keys, |(key, _)| *key);
        let progress_bar =
            create_progress_bar(missing.len() as u64, "Embedding new memories {wide_bar} {pos}/{len}, {eta} left");
        for batch in missing.chunks(source.get_batch_size()) {
            // Another thread or process may be working through the same list.
            let mut keys = Vec::new();
            let mut texts = Vec::new();
            for &(key, text) in batch {
                if cache.get(key)?.is_none() {
                    keys.push(key);
                    texts.push(text);
                }
            }
            let Some(results) = embed_with_backoff(source, &cache, &texts, stop)? else { return Ok(false) };
            let results = results.into_iter().map(|result| result.map_err(|Rejection(error)| describe_error(&error)));
            cache.put(keys.into_iter().zip(results), Time::now())?;
            progress_bar.inc(batch.len() as u64);
        }
        Ok(true)
    }

    /// [`Self::embed_missing`] for every memory in the index. It reads only the claims that need embedding.
    pub fn embed_missing_from_index(&self, index: &Index, stop: &AtomicBool) -> Result<bool> {
        const CLAIM_BATCH_SIZE: usize = 20_000;
        let Some(cache) = self.open_cache()? else { return Ok(false) };
        let mut known_keys = cache.list_keys()?;
        known_keys.extend(cache.list_recently_rejected(Time::now())?);
        let missing = remove_known_keys(index.list_hash_prefixes()?, known_keys, |key| *key);
        for keys in missing.chunks(CLAIM_BATCH_SIZE) {
            let mut claims = Vec::new();
            for &key in keys {
                if let Some(memory) = index.list_by_hash_prefix(key)?.pop() {
                    claims.push((key, memory.claim));
                }
            }
            if !self.embed_missing(claims.iter().map(|(key, claim)| (*key, claim.as_str())), stop)? {
                return Ok(false);
            }
            self.log_rejected(index, |key| keys.contains(&key))?;
        }
        Ok(true)
    }

    /// The memories that have no vector because the model rejected their claim, among the keys in `is_included`.
    fn list_rejected(&self, index: &Index, is_included: impl Fn(VectorKey) -> bool) -> Result<Vec<FileDiagnostic>> {
        let Some(cache) = self.open_cache()? else { return Ok(Vec::new()) };
        let mut diagnostics = Vec::new();
        for (key, cause) in cache.list_rejections()?.into_iter().filter(|(key, _)| is_included(*key)) {
            let cause = format!("its claim cannot be embedded, so it is compared by its words: {cause}");
            let memories = index.list_by_hash_prefix(key)?.into_iter();
            diagnostics.extend(memories.map(|memory| FileDiagnostic { path: memory.path, cause: cause.clone() }));
        }
        Ok(diagnostics)
    }

    /// Logs a warning for each memory in [`Self::list_rejected`].
    pub fn log_rejected(&self, index: &Index, is_included: impl Fn(VectorKey) -> bool) -> Result<()> {
        for FileDiagnostic { path, cause } in self.list_rejected(index, is_included)? {
            tracing::warn!("{path}: {cause}");
        }
        Ok(())
    }

    /// The cached vectors whose keys satisfy `is_included`.
    pub fn load_vectors(&self, is_included: impl Fn(VectorKey) -> bool) -> Result<VectorMap> {
        let mut vectors = VectorMap::default();
        if let Some(cache) = self.open_cache()? {
            cache.scan_vectors(0, |key, components| {
                if is_included(key)
                    && let Some(vector) = Vector::from_bytes(components)
                {
                    vectors.insert(key, vector);
                }
            })?;
        }
        Ok(vectors)
    }

    pub fn get_vector(&self, key: VectorKey) -> Result<Option<Vector>> {
        Ok(self.with_nearest_index(|nearest| nearest.cache.get(key))?.flatten())
    }

    /// The cached vectors of a few keys. Unlike [`Self::load_vectors`], it reads no others.
    pub fn get_vectors(&self, keys: &[VectorKey]) -> Result<VectorMap> {
        let read = |cache: &VectorCache| {
            keys.iter().filter_map(|&key| Some(cache.get(key).transpose()?.map(|vector| (key, vector)))).collect()
        };
        Ok(self
            .with_nearest_index(|nearest| nearest.cache.with_read_transaction(|| read(&nearest.cache)))?
            .unwrap_or_default())
    }

    /// Returns one entry for each of `texts`, without caching the vectors.
    pub fn embed_queries(&self, texts: &[&str]) -> Result<Vec<Option<Vector>>> {
        let mut vectors = Vec::new();
        if let Some(source) = &self.source {
            let never_stop = AtomicBool::new(false);
            for batch in texts.chunks(source.get_batch_size()) {
                let embed_batch = || {
                    embed_with_backoff(
                        source,
                        &VectorCache::open(&self.cache_path, &source.model_id)?,
                        batch,
                        &never_stop,
                    )
                };
                let Some(results) = self.retry_after_rebuild(embed_batch)? else { break };
                vectors.extend(results.into_iter().map(|result| result.ok().flatten()));
            }
        }
        vectors.resize(texts.len(), None);
        Ok(vectors)
    }

    /// Returns the centroid of the vectors of meaningless texts. It is computed once.
    pub fn get_noise_baseline(&self) -> Result<Option<&Vector>> {
        const NOISE_SAMPLES: [&str; 5] =
            ["qzx vbnk wjrt", "plorf snagwib yuxthe", "hgfdskj", "ogbu zeemu kralt ifyo", "xkcvq mwpzo"];
        if let Some(baseline) = self.noise_baseline.get() {
            return Ok(Some(baseline));
        }
        let samples = self.embed_queries(&NOISE_SAMPLES)?;
        let add_sample = |(sum, length): (Vector, f32), (sample, _): (Vector, f32)| {
            Vector::compute_weighted_sum([(&sum, length), (&sample, 1.0)]).unwrap_or((sum, length))
        };
        let centroid = samples.into_iter().flatten().map(|vector| (vector, 1.0)).reduce(add_sample);
        Ok(centroid.map(|(centroid, _)| self.noise_baseline.get_or_init(|| centroid)))
    }

    /// The `count` cached vectors with the highest cosine to `query`, best first.
    /// A key may belong to an archived memory, or to one that has since been edited.
    pub fn find_nearest(&self, query: &Vector, count: usize) -> Result<Vec<(VectorKey, f32)>> {
        Ok(self.with_nearest_index(|nearest| nearest.find_nearest(query, count))?.unwrap_or_default())
    }

    /// A damaged cache is deleted, which erases every vector.
    pub fn erase_vectors(&self, should_erase: impl Fn(VectorKey) -> bool) -> Result<()> {
        self.retry_after_rebuild(|| {
            if self.cache_path.exists() {
                VectorCache::open(&self.cache_path, "")?.erase(&should_erase)
            } else {
                Ok(())
            }
        })
    }

    /// Runs `operation`, and once more on an empty cache if `vectors.db` is damaged. Other errors are returned.
    pub fn retry_after_rebuild<T>(&self, operation: impl Fn() -> Result<T>) -> Result<T> {
        operation().or_else(|error| {
            let corruption = error.downcast::<CorruptCacheError>()?;
            *lock_ignoring_poison(&self.nearest_index) = None;
            corruption.delete_file();
            operation()
        })
    }

    /// Loads no model and makes no request.
    pub fn get_status(&self) -> Result<EmbeddingStatus> {
        let provider = self.settings.provider;
        let (Some(source), Some(cache)) = (&self.source, self.open_cache()?) else {
            return Ok(EmbeddingStatus {
                provider,
                model: None,
                vectors: 0,
                rejected: 0,
                awaits_download: false,
                problem: None,
            });
        };
        let backoff = cache.load_backoff(source.get_backoff_key(), BACKOFF_POLICY)?;
        Ok(EmbeddingStatus {
            provider,
            model: Some(self.settings.get_model_name().to_owned()),
            vectors: cache.list_keys()?.len(),
            rejected: cache.list_rejections()?.len(),
            awaits_download: source.is_download_pending(),
            problem: backoff.has_failed().then_some(backoff.cause),
        })
    }

    fn open_cache(&self) -> Result<Option<VectorCache>> {
        self.source.as_ref().map(|source| VectorCache::open(&self.cache_path, &source.model_id)).transpose()
    }

    fn with_nearest_index<T>(&self, read: impl FnOnce(&mut NearestNeighbourIndex) -> Result<T>) -> Result<Option<T>> {
        let mut nearest = lock_ignoring_poison(&self.nearest_index);
        let get_inode = || self.cache_path.metadata().ok().map(|file| file.ino());
        if nearest.as_ref().is_none_or(|(inode, _)| *inode != get_inode()) {
            *nearest = None;
            *nearest = self.open_cache()?.map(|cache| (get_inode(), NearestNeighbourIndex::new(cache)));
        }
        nearest.as_mut().map(|(_, nearest)| read(nearest)).transpose()
    }
}

/// Returns `None` if `source` fails or is in backoff, or if `stop` is set. The backoff is stored in `cache`.
fn embed_with_backoff(
    source: &EmbeddingSource,
    cache: &VectorCache,
    texts: &[&str],
    stop: &AtomicBool,
) -> Result<Option<Vec<TextResult>>> {
    if texts.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let mut backoff = cache.load_backoff(source.get_backoff_key(), BACKOFF_POLICY)?;
    if backoff.is_paused(Time::now()) || stop.load(Ordering::Relaxed) {
        return Ok(None);
    }
    match source.embed(texts, stop) {
        Ok(results) => {
            if backoff.has_failed() {
                cache.delete_all_backoffs()?;
            }
            Ok(Some(results))
        }
        Err(_) if stop.load(Ordering::Relaxed) => Ok(None),
        Err(error) => {
            let cause = describe_error(&error);
            tracing::warn!("working from words, without embeddings: {cause}");
            let retry_after = error.downcast_ref::<StatusError>().and_then(|error| error.retry_after);
            backoff.record_failure(&cause, retry_after, Time::now());
            cache.save_backoff(&backoff)?;
            Ok(None)
        }
    }
}

/// Returns the first of `items` for each key that is not in `known_keys`.
fn remove_known_keys<T>(
    items: Vec<T>,
    mut known_keys: FxHashSet<VectorKey>,
    get_key: impl Fn(&T) -> VectorKey,
) -> Vec<T> {
    let mut remaining = Vec::new();
    for item in items {
        if known_keys.insert(get_key(&item)) {
            remaining.push(item);
        }
    }
    remaining
}

fn describe_error(error: &anyhow::Error) -> String {
    collapse_whitespace(&format!("{error:#}"))
}

/// No critical section in this module leaves its data inconsistent on a panic, so poisoning is ignored.
fn lock_ignoring_poison<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Shown only on a terminal, and only from its first step.
fn create_progress_bar(length: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the template is fixed");
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}
