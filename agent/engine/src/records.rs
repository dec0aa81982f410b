//! State as separate records, so that a store can write only those that have changed, and one that
//! cannot be read takes no other with it.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The entries of a large map are spread over this many records.
const BUCKETS: u64 = 1024;

/// The version of every kind of record. A change to what one holds needs a new version, and a
/// migration from this one.
pub const VERSION: u32 = 1;

/// Declares how types are stored, apart from the types themselves. A change to a type then fails to
/// compile, where it would otherwise change what earlier releases wrote without a word.
macro_rules! stored {
    ($($(#[$rule:meta])* $keyword:ident $name:ident { $($members:tt)* })*) => {$(
        const _: () = {
            type Own = $name;

            #[derive(serde::Serialize, serde::Deserialize)]
            #[serde(remote = "Own", expecting = "a record")]
            $(#[$rule])*
            $keyword Record { $($members)* }

            impl serde::Serialize for Own {
                fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                    Record::serialize(self, to)
                }
            }

            impl<'de> serde::Deserialize<'de> for Own {
                fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Own, D::Error> {
                    Record::deserialize(from)
                }
            }
        };
    )*};
}
pub(crate) use stored;

/// Where records go. What is not put in one pass no longer exists.
pub trait Records {
    /// `fingerprint` changes whenever the record does, so `json` is called only then.
    fn put_lazily(
        &mut self,
        kind: &'static str,
        key: &str,
        fingerprint: u64,
        json: &mut dyn FnMut() -> String,
    );
}

/// State that is kept as records.
pub trait Stored {
    fn save(&self, records: &mut dyn Records);

    /// Takes in one record. False if its kind is not one of its own.
    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String>;
}

/// Gives a record to the one of `parts` whose it is.
pub fn load_any<const N: usize>(
    parts: [&mut dyn Stored; N],
    kind: &str,
    key: &str,
    json: &str,
) -> Result<bool, String> {
    parts.into_iter().try_fold(false, |is_taken, part| Ok(is_taken || part.load(kind, key, json)?))
}

pub fn fingerprint(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

fn encode(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

impl dyn Records + '_ {
    /// For a small record.
    pub fn put(&mut self, kind: &'static str, key: &str, value: &impl Serialize) {
        let mut json = encode(value);
        self.put_lazily(kind, key, fingerprint(&json), &mut || std::mem::take(&mut json));
    }

    /// For one of many, of which `changing` is all that can change.
    pub fn put_by(
        &mut self,
        kind: &'static str,
        key: &str,
        changing: impl Hash,
        value: &(impl Serialize + ?Sized),
    ) {
        self.put_lazily(kind, key, fingerprint(changing), &mut || encode(value));
    }

    /// For a map with too many entries for a record each. Each record is a list of pairs.
    pub fn put_map<K: Hash + Serialize, V: Hash + Serialize>(
        &mut self,
        kind: &'static str,
        entries: impl Iterator<Item = (K, V)> + Clone,
    ) {
        let bucket_of = |key: &K| (fingerprint(key) % BUCKETS) as usize;
        let mut sums = vec![None; BUCKETS as usize];
        for entry in entries.clone() {
            let sum = sums[bucket_of(&entry.0)].get_or_insert(0_u64);
            *sum = sum.wrapping_add(fingerprint(&entry));
        }
        let mut buckets = None;
        for (bucket, sum) in sums.into_iter().enumerate().filter_map(|(at, sum)| Some((at, sum?))) {
            self.put_lazily(kind, &bucket.to_string(), sum, &mut || {
                let buckets = buckets.get_or_insert_with(|| {
                    let mut buckets = Vec::from_iter((0..BUCKETS).map(|_| Vec::new()));
                    entries.clone().for_each(|entry| buckets[bucket_of(&entry.0)].push(entry));
                    buckets
                });
                encode(&buckets[bucket])
            });
        }
    }
}

/// Reads a record. A field that this release does not know is an error, since it would be lost.
pub fn decode<T: DeserializeOwned + Serialize>(json: &str) -> Result<T, String> {
    let value: T = serde_json::from_slice(json.as_bytes()).map_err(|error| error.to_string())?;
    let again = encode(&value);
    if again != json {
        let parse = |text: &str| serde_json::from_slice(text.as_bytes()).unwrap_or(Value::Null);
        if let Some(field) = missing(&parse(json), &parse(&again)) {
            return Err(format!("it has the unknown field `{field}`"));
        }
    }
    Ok(value)
}

/// Reads a record of `put_map` into `map`.
pub fn decode_into<M, K, V>(map: &mut M, json: &str) -> Result<(), String>
where
    M: IntoIterator<Item = (K, V)> + Extend<(K, V)>,
    (K, V): DeserializeOwned + Serialize,
{
    decode::<Vec<(K, V)>>(json).map(|entries| map.extend(entries))
}

fn missing(stored: &Value, kept: &Value) -> Option<String> {
    match (stored, kept) {
        (Value::Object(stored), Value::Object(kept)) => stored.iter().find_map(|(name, value)| {
            kept.get(name).map_or(Some(name.clone()), |it| missing(value, it))
        }),
        (Value::Array(stored), Value::Array(kept)) => {
            stored.iter().zip(kept).find_map(|(a, b)| missing(a, b))
        }
        _ => None,
    }
}
