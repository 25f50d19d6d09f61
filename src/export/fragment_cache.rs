//! A cache of output fragments that are formatted once and copied many times, and helpers that
//! append to a byte buffer.

use crate::ir::ValueDisplay;

/// Caches one fragment of text for each index, rendered on first use.
#[derive(Clone)]
pub(super) struct FragmentCache {
    /// The start in `bytes` and the length of each fragment. The start is 0 if it is not cached.
    ranges: Vec<(u32, u32)>,
    bytes: Vec<u8>,
}

/// A copy of this fixed size compiles to a few instructions, with no call and no branch.
const COPY_CHUNK_BYTES: usize = 96;

impl FragmentCache {
    pub fn new(fragment_count: usize) -> FragmentCache {
        FragmentCache { ranges: vec![(0, 0); fragment_count], bytes: vec![0; 1 + COPY_CHUNK_BYTES] }
    }

    /// Appends the fragment `index` to `out`, calling `render` if it is not cached.
    #[inline]
    pub fn append(&mut self, index: usize, out: &mut Vec<u8>, render: impl FnOnce(&mut Vec<u8>)) {
        let (start, length) = self.ranges[index];
        let (start, length) = (start as usize, length as usize);
        match self.bytes[start..].first_chunk::<COPY_CHUNK_BYTES>() {
            Some(chunk) if start > 0 && length <= COPY_CHUNK_BYTES => {
                let end = out.len() + length;
                out.extend_from_slice(chunk);
                out.truncate(end);
            }
            _ if start > 0 => out.extend_from_slice(&self.bytes[start..start + length]),
            _ => self.render_and_cache(index, out, render),
        }
    }

    #[cold]
    fn render_and_cache(
        &mut self,
        index: usize,
        out: &mut Vec<u8>,
        render: impl FnOnce(&mut Vec<u8>),
    ) {
        let initial_length = out.len();
        render(out);
        let (start, rendered) = (self.bytes.len() - COPY_CHUNK_BYTES, &out[initial_length..]);
        if start + rendered.len() <= u32::MAX as usize {
            self.ranges[index] = (start as u32, rendered.len() as u32);
            self.bytes.truncate(start);
            self.bytes.extend_from_slice(rendered);
            self.bytes.extend_from_slice(&[0; COPY_CHUNK_BYTES]);
        }
    }
}

/// Infallible methods that append to a byte buffer.
pub(super) trait BufferExt {
    fn push_text(&mut self, text: &str);
    fn push_integer(&mut self, number: impl itoa::Integer);
    fn push_json(&mut self, value: &(impl serde::Serialize + ?Sized));
    fn push_value(&mut self, value: ValueDisplay);
}

impl BufferExt for Vec<u8> {
    #[inline]
    fn push_text(&mut self, text: &str) {
        self.extend_from_slice(text.as_bytes());
    }

    #[inline]
    fn push_integer(&mut self, number: impl itoa::Integer) {
        self.push_text(itoa::Buffer::new().format(number));
    }

    fn push_json(&mut self, value: &(impl serde::Serialize + ?Sized)) {
        let result = serde_json::to_writer(self, value);
        debug_assert!(result.is_ok(), "{result:?}");
    }

    fn push_value(&mut self, value: ValueDisplay) {
        struct ByteWriter<'a>(&'a mut Vec<u8>);
        impl std::fmt::Write for ByteWriter<'_> {
            fn write_str(&mut self, text: &str) -> std::fmt::Result {
                self.0.push_text(text);
                Ok(())
            }
        }
        let result = value.write(&mut ByteWriter(self));
        debug_assert!(result.is_ok());
    }
}
