pub fn commonest(text: &str) -> Option<(&str, usize)> {
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for word in text.split(|letter: char| !letter.is_ascii_alphabetic()) {
        match counts.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(word)) {
            Some((_, count)) => *count += 1,
            None => counts.push((word, 1)),
        }
    }
    counts.into_iter().max_by_key(|&(word, count)| (count, word.len()))
}
