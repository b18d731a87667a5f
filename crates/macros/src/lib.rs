//! The macros of `strands-rs`. Use them from there: what they write refers to that crate.

#![warn(missing_docs)]

mod ai_function;
mod docs;
#[cfg(test)]
mod tests;
mod tool;

use proc_macro::TokenStream;

/// Makes a tool of a function, or tools of the methods of an `impl` block.
///
/// The doc comment is the description, and the parameters are the schema. The function becomes one that
/// takes nothing and returns the tool.
///
/// | Option | Effect |
/// |---|---|
/// | `name = "..."` | The name that the model sees, in place of the function's |
/// | `description = "..."` | In place of the doc comment |
/// | `internal` | The tool touches nothing outside the agent, so it needs no approval |
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    tool::expand(options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Has a model be the body of an async function. The doc comment is the task, with `{argument}` filled in, and
/// the return type is the schema of the answer.
///
/// | Option | Effect |
/// |---|---|
/// | `agent = expression` | The `AgentBuilder` to start from |
/// | `model = expression`, `system_prompt = expression`, `tools = [...]` | As on `AgentBuilder` |
/// | `post_conditions = [...]` | Functions or closures that judge the answer |
/// | `max_attempts = 10` | How often the model may try again after a post-condition failed |
/// | `code_execution` | Lets the model run Python that calls its tools |
/// | `tool` | Also writes `NAME_tool`, which offers the function to an agent |
#[proc_macro_attribute]
pub fn ai_function(options: TokenStream, item: TokenStream) -> TokenStream {
    ai_function::expand(options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
