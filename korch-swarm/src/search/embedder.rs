//! A swarm's embedding model, and the vectors that it gave lately.

use std::sync::Arc;

use foldhash::HashMap;
use korch_core::{EmbeddingGateway, ModelError, ModelErrorKind, ModelInfo, TextRole};
use korch_journal::Digest;
use parking_lot::Mutex;

/// The size of each of the two generations of recent vectors.
const GENERATION_BYTES: usize = 32 << 20;

/// Of length 1, so that a dot product is a cosine.
pub(super) type Vector = Arc<[f32]>;

pub(crate) struct Embedder {
    gateway: Arc<dyn EmbeddingGateway>,
    pub info: ModelInfo,
    /// Tells its vectors from another model's.
    pub(super) id: Digest,
    recent: Mutex<Recent>,
}

/// A vector that goes unused for a whole generation is dropped.
#[derive(Default)]
struct Recent {
    young: HashMap<Digest, Vector>,
    old: HashMap<Digest, Vector>,
}

impl Recent {
    fn get(&mut self, key: Digest) -> Option<Vector> {
        let vector = self.young.get(&key).or(self.old.get(&key))?.clone();
        self.insert(key, vector.clone());
        Some(vector)
    }

    fn insert(&mut self, key: Digest, vector: Vector) {
        if self.young.len() * size_of_val(&*vector) > GENERATION_BYTES {
            self.old = std::mem::take(&mut self.young);
        }
        self.young.insert(key, vector);
    }
}

impl Embedder {
    pub fn new(gateway: impl EmbeddingGateway) -> Self {
        let info = gateway.info();
        let id = match info.name.as_str() {
            "" => Digest::random(),
            name => Digest::of(&(&info.provider, name, &info.server_address, info.server_port)),
        };
        Self { gateway: Arc::new(gateway), info, id, recent: Mutex::default() }
    }

    /// One vector for each text. The model is asked only for those that it has not given lately.
    pub(super) async fn embed(
        &self,
        texts: &[String],
        role: TextRole,
    ) -> Result<Vec<Vector>, ModelError> {
        let key = |text: &str| Digest::of(&(role == TextRole::Query, text));
        let known: Vec<_> = texts.iter().map(|text| self.recent.lock().get(key(text))).collect();
        let missing = texts.iter().zip(&known).filter(|(_, vector)| vector.is_none());
        let missing: Vec<_> = missing.map(|(text, _)| text.as_str()).collect();
        let given = if missing.is_empty() {
            Vec::new()
        } else {
            self.gateway.embed(&missing, role).await?
        };
        if given.len() != missing.len() {
            return Err(unusable(format!("{} vectors for {} texts", given.len(), missing.len())));
        }
        let given: Vec<_> = given.iter().map(|it| unit(it)).collect::<Result<_, _>>()?;
        for (text, vector) in missing.iter().zip(&given) {
            self.recent.lock().insert(key(text), vector.clone());
        }
        let mut given = given.into_iter();
        Ok(known.into_iter().filter_map(|vector| vector.or_else(|| given.next())).collect())
    }

    /// Drops the recent vectors, as when the model behind the name has changed.
    pub(super) fn forget(&self) {
        *self.recent.lock() = Recent::default();
    }
}

pub(super) fn unusable(what: String) -> ModelError {
    ModelError::new(ModelErrorKind::Lasting, format!("the model gave {what}"))
}

fn unit(vector: &[f32]) -> Result<Vector, ModelError> {
    let length = dot(vector, vector).sqrt();
    if vector.is_empty() || !length.is_finite() {
        return Err(unusable("a vector that is empty or not finite".into()));
    }
    Ok(vector.iter().map(|it| it / length.max(f32::MIN_POSITIVE)).collect())
}

/// Sums in lanes, which lets the compiler use vector instructions.
pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut lanes = [0.0; 16];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..lanes.len() {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(lanes).sum()
}
