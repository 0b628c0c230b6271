#[cfg(test)]
mod tests {
    #[test]
    fn adds() {}

    #[test]
    fn adds_more() {}
}
