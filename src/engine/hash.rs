//! BLAKE3 hashes of content.

use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A BLAKE3 hash, written as 64 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash([u8; 32]);

impl Hash {
    /// The hash of some bytes.
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    /// The hash of a value's JSON, in which every float keeps its bits.
    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(&serde_json::to_vec(value).expect("settings are plain data"))
    }

    /// The hash of a file's content.
    pub fn of_file(path: &Path) -> std::io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(std::fs::File::open(path)?)?.finalize().into()))
    }

    /// Reads 64 hexadecimal digits.
    pub fn parse(digits: impl AsRef<[u8]>) -> Option<Self> {
        blake3::Hash::from_hex(digits).ok().map(|hash| Self(hash.into()))
    }

    /// The first 16 digits, which are enough to tell outputs apart by eye.
    pub fn short(&self) -> String {
        self.to_string()[..16].to_owned()
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        blake3::Hash::from_bytes(self.0).fmt(formatter)
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&blake3::Hash::from_bytes(self.0).to_hex())
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(String::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("not a hash"))
    }
}

/// A large value, such as a file's content, that enters a key by its hash.
#[derive(Debug)]
pub struct Hashed<T> {
    hash: Hash,
    value: Arc<T>,
}

impl<T> Hashed<T> {
    /// Pairs a value with a hash that changes whenever it does.
    pub fn new(hash: Hash, value: T) -> Self {
        Self { hash, value: Arc::new(value) }
    }

    /// The hash by which it enters a key.
    pub fn hash(&self) -> Hash {
        self.hash
    }

    /// Hashes the value itself.
    pub fn of(value: T) -> Self
    where
        T: Serialize,
    {
        Self::new(Hash::of_json(&value), value)
    }
}

impl<T> Clone for Hashed<T> {
    fn clone(&self) -> Self {
        Self { hash: self.hash, value: Arc::clone(&self.value) }
    }
}

impl<T> Deref for Hashed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Serialize for Hashed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.hash.serialize(serializer)
    }
}
