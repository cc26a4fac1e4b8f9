//! Inlined SIMD searches for a lexer, which test 16 bytes at a time.
//!
//! The MIR reader makes several searches per operand, usually for one of a set of bytes, and the match is
//! seldom more than a few bytes away. `memchr` handles at most three needle bytes, and its call and setup
//! cost more than such a scan. Replacing this module with `memchr`, `memmem` and scalar loops adds 5.8% to
//! the instructions that reading, validating, allocating, checking and writing execute, which is why it
//! exists. Searches through a whole file use `memchr`.
//!
//! A mask has all bits set in each byte that matches. Reads beyond the end of the input yield newlines.

use wide::u8x16;

/// The number of bytes in a chunk.
const CHUNK_SIZE: usize = 16;

/// The chunk of `bytes` at `start`, padded with newlines beyond the end.
#[inline(always)]
fn load_chunk(bytes: &[u8], start: usize) -> u8x16 {
    #[cold]
    fn load_padded_chunk(bytes: &[u8], start: usize) -> u8x16 {
        let (mut chunk, tail) = ([b'\n'; CHUNK_SIZE], bytes.get(start..).unwrap_or_default());
        chunk[..tail.len()].copy_from_slice(tail);
        u8x16::from_array(chunk)
    }
    match bytes.get(start..start + CHUNK_SIZE).and_then(<[u8]>::first_chunk) {
        Some(&chunk) => u8x16::from_array(chunk),
        None => load_padded_chunk(bytes, start),
    }
}

/// The mask of the bytes in `chunk` that equal one of `needles`.
#[inline(always)]
pub fn match_any<const N: usize>(chunk: u8x16, needles: &[u8; N]) -> u8x16 {
    needles.iter().fold(u8x16::splat(0), |mask, &byte| mask | chunk.simd_eq(u8x16::splat(byte)))
}

/// The mask of the bytes in `chunk` that are in `first..=last`.
#[inline(always)]
pub fn match_range(chunk: u8x16, first: u8, last: u8) -> u8x16 {
    let offsets = chunk - u8x16::splat(first);
    offsets.min(u8x16::splat(last - first)).simd_eq(offsets)
}

/// The mask of the letters, digits, underscores and hyphens in `chunk`.
#[inline(always)]
pub fn match_word_bytes(chunk: u8x16) -> u8x16 {
    match_range(chunk | u8x16::splat(0x20), b'a', b'z')
        | match_range(chunk, b'0', b'9')
        | match_any(chunk, b"_-")
}

/// The first offset from `start` on that `matcher` selects. `matcher` must select newlines, so that the
/// search stops at the end of `bytes`.
#[inline(always)]
pub fn find(bytes: &[u8], mut start: usize, matcher: impl Fn(u8x16) -> u8x16) -> usize {
    loop {
        match matcher(load_chunk(bytes, start)).to_bitmask() {
            0 => start += CHUNK_SIZE,
            mask => return start + mask.trailing_zeros() as usize,
        }
    }
}

/// The first offset from `start` on that `matcher` selects, given the chunk there and the one `distance`
/// bytes later. The loop is unrolled, for matches that are far apart.
#[inline(always)]
pub fn find_pair(
    bytes: &[u8],
    mut start: usize,
    distance: usize,
    matcher: impl Fn(u8x16, u8x16) -> u8x16,
) -> Option<usize> {
    const CHUNKS_PER_STRIDE: usize = 4;
    while start < bytes.len() {
        // One bounds check covers the whole stride.
        let stride = bytes.get(start..start + CHUNKS_PER_STRIDE * CHUNK_SIZE + distance);
        let mut matches = 0;
        for chunk_offset in (0..CHUNKS_PER_STRIDE).map(|chunk| chunk * CHUNK_SIZE) {
            let mask = match stride {
                Some(stride) => {
                    matcher(load_chunk(stride, chunk_offset), load_chunk(stride, chunk_offset + distance))
                }
                None => matcher(
                    load_chunk(bytes, start + chunk_offset),
                    load_chunk(bytes, start + chunk_offset + distance),
                ),
            };
            matches |= u64::from(mask.to_bitmask()) << chunk_offset;
        }
        if matches != 0 {
            return Some(start + matches.trailing_zeros() as usize).filter(|&index| index < bytes.len());
        }
        start += CHUNKS_PER_STRIDE * CHUNK_SIZE;
    }
    None
}

/// The offset of the first newline from `start` on, or the length of `bytes` if there is none.
#[inline(always)]
pub fn find_line_end(bytes: &[u8], start: usize) -> usize {
    find(bytes, start, |chunk| match_any(chunk, b"\n"))
}

/// The offset of the first occurrence of `pattern`. Candidates are filtered by its first and last byte.
#[inline]
pub fn find_substring<const N: usize>(bytes: &[u8], pattern: &[u8; N]) -> Option<usize> {
    let is_match = |&index: &usize| bytes[index..].first_chunk() == Some(pattern);
    let Some(last_chunk_start) = bytes.len().checked_sub(N + CHUNK_SIZE - 1) else {
        return (0..(bytes.len() + 1).saturating_sub(N)).find(is_match);
    };
    let mut start = 0;
    loop {
        let match_byte = |offset: usize| match_any(load_chunk(bytes, start + offset), &[pattern[offset]]);
        let mut candidates = (match_byte(0) & match_byte(N - 1)).to_bitmask();
        while candidates != 0 {
            let index = start + candidates.trailing_zeros() as usize;
            if is_match(&index) {
                return Some(index);
            }
            candidates &= candidates - 1;
        }
        if start == last_chunk_start {
            return None;
        }
        start = last_chunk_start.min(start + CHUNK_SIZE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searches_agree_with_std_at_every_chunk_alignment() {
        for before in 0..3 * CHUNK_SIZE {
            for after in 0..2 * CHUNK_SIZE {
                for middle in ["", "a", "abc", "a c abc", "\n", "é"] {
                    let text = format!("{}{middle}{}", " ".repeat(before), "c".repeat(after));
                    assert_eq!(find_substring(text.as_bytes(), b"abc"), text.find("abc"), "{text:?}");
                    assert_eq!(find_substring(text.as_bytes(), b"a"), text.find('a'), "{text:?}");
                    assert_eq!(find_line_end(text.as_bytes(), 0), text.find('\n').unwrap_or(text.len()));
                }
            }
        }
    }
}
