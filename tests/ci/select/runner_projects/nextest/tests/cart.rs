#[test]
fn r#match() {}

mod tests {
    #[test]
    fn adds() {}
}
