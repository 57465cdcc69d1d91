//! A buffer that begins on a cache line, so that no vector that is read from it straddles two.

use std::ops::{Deref, DerefMut};

const LINE_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Aligned<T> {
    /// The values, after as many others as it takes.
    all: Vec<T>,
    start: usize,
}

impl<T: Copy + Default> Aligned<T> {
    pub fn zeros(length: usize) -> Self {
        let mut buffer = Self::with_capacity(length);
        buffer.all.resize(buffer.start + length, T::default());
        buffer
    }

    /// An empty one that can be extended by `capacity` values. It stays valid beyond that, but need not stay aligned.
    pub fn with_capacity(capacity: usize) -> Self {
        let mut all = Vec::with_capacity(capacity + LINE_BYTES / size_of::<T>());
        let start = (all.as_ptr() as usize).wrapping_neg() % LINE_BYTES / size_of::<T>();
        all.resize(start, T::default());
        Self { all, start }
    }

    pub fn extend(&mut self, values: &[T]) {
        self.all.extend_from_slice(values);
    }

    pub fn resize(&mut self, length: usize) {
        self.all.resize(self.start + length, T::default());
    }
}

impl<T: Copy + Default> Clone for Aligned<T> {
    fn clone(&self) -> Self {
        let mut copy = Self::with_capacity(self.len());
        copy.extend(self);
        copy
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.all[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.all[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_and_their_copies_begin_on_a_line() {
        for length in 1..40 {
            let mut buffer = Aligned::<f32>::zeros(length);
            buffer[length - 1] = 1.0;
            let copy = buffer.clone();
            assert_eq!((copy.len(), &*copy), (length, &*buffer));
            assert!([&buffer, &copy].iter().all(|buffer| (buffer.as_ptr() as usize).is_multiple_of(LINE_BYTES)));
        }
    }
}
