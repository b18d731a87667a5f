//! What a user reads after misusing a macro. A procedural macro's functions can be called only from inside.

use proc_macro2::TokenStream;

type Expand = fn(TokenStream, TokenStream) -> syn::Result<TokenStream>;

#[track_caller]
fn check(expand: Expand, options: &str, item: &str, advice: &str) {
    let error = expand(options.parse().unwrap(), item.parse().unwrap()).unwrap_err().to_string();
    assert!(error.contains(advice), "{error}");
}

#[test]
fn a_misused_tool_says_what_to_do() {
    let check = |options, item, advice| check(crate::tool::expand, options, item, advice);
    check("", "fn f() {}", "add a doc comment");
    check("", "struct S;", "goes on a function or on an `impl` block");
    check("title = \"x\"", "/// D\nfn f() {}", "expected `name`, `description` or `internal`");
    check("name = \"a b\"", "/// D\nfn f() {}", "1 to 64 ASCII letters");
    check("", "/// D\nfn größe() {}", "1 to 64 ASCII letters");
    check("", "/// D\nfn f<T>(x: T) {}", "cannot be generic");
    check("", "/// D\nfn f(x: impl Copy) {}", "needs a concrete type");
    check("", "/// D\nfn f(x: &mut u8) {}", "take it by value");
    check("", "/// D\nfn f((a, b): (u8, u8)) {}", "needs a plain one");
    check("", "/// D\n/// # Arguments\n/// * `y` - Y\nfn f(x: u8) {}", "an argument `y`");
    check("", "/// D\nfn f(&self) {}", "on its `impl` block too");
    check("", "impl S { fn f(&self) {} }", "on each method");
    check("internal", "impl S {}", "options go on");
    check("", "impl T for S {}", "not a trait's");
    check("", "impl S { /// D\n#[tool] fn f(&mut self) {} }", "takes `&self`");
}

#[test]
fn a_misused_ai_function_says_what_to_do() {
    let check = |options, item, advice| check(crate::ai_function::expand, options, item, advice);
    check("", "struct S;", "goes on a function");
    check("", "/// D\nfn f() -> Result<u8> {}", "make it `async`");
    check("", "/// D\nasync fn f() -> u8 {}", "return `strands_rs::Result<YourType>`");
    check("", "async fn f() -> Result<u8> {}", "is the model's task");
    check("", "/// Read {txet}\nasync fn f(text: &str) -> Result<u8> {}", "`{txet}`, which is no argument");
    check("", "/// D\nasync fn f() -> Result<u8> { Ok(1) }", "leave it empty");
    check("retries = 1", "/// D\nasync fn f() -> Result<u8> {}", "`max_attempts`");
    check("tool", "/// D\nasync fn f(&self) -> Result<u8> {}", "without `self`");
}
