//! A stored list that needs no allocation for one element, as most orders have one line.

use std::ops::Deref;

use bincode::de::BorrowDecoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{BorrowDecode, Encode};
use serde::{Serialize, Serializer};

/// Its bytes and its JSON are those of a `Vec`.
#[derive(Clone, Debug)]
pub enum List<T> {
    One(T),
    Any(Vec<T>),
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::One(element) => std::slice::from_ref(element),
            Self::Any(elements) => elements,
        }
    }
}

impl<'a, T> IntoIterator for &'a List<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T: PartialEq> PartialEq for List<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let mut elements = elements.into_iter().fuse();
        match (elements.next(), elements.next()) {
            (Some(only), None) => Self::One(only),
            (first, second) => Self::Any(first.into_iter().chain(second).chain(elements).collect()),
        }
    }
}

impl<T: Serialize> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (**self).serialize(serializer)
    }
}

impl<T: Encode> Encode for List<T> {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        (**self).encode(encoder)
    }
}

impl<'a, Context, T: BorrowDecode<'a, Context>> BorrowDecode<'a, Context> for List<T> {
    /// Nothing is reserved ahead, so a damaged count only runs into the end of the payload.
    fn borrow_decode<D: BorrowDecoder<'a, Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        (0..u64::borrow_decode(decoder)?).map(|_| T::borrow_decode(decoder)).collect()
    }
}
