//! `#[ai_function]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::parse::{ParseStream, Parser};
use syn::{
    Attribute, Block, Error, Expr, ExprArray, FnArg, GenericArgument, Ident, LitStr, PathArguments, Result,
    ReturnType, Signature, Token, Type, Visibility,
};

use crate::{docs, tool};

const OPTIONS: &str = "unknown option; expected `agent`, `model`, `system_prompt`, `tools`, `post_conditions`, \
                       `max_attempts`, `code_execution` or `tool`";
const DEFAULT_MAX_ATTEMPTS: u32 = 10;

#[derive(Default)]
struct Options {
    agent: Option<Expr>,
    /// Calls on the builder.
    settings: Vec<TokenStream>,
    post_conditions: Vec<Expr>,
    max_attempts: Option<Expr>,
    tool: bool,
}

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let Options { agent, settings, post_conditions, max_attempts, tool } = Options::parse(options)?;
    let (attributes, visibility, mut signature) = declaration.parse2(item)?;
    if signature.asyncness.is_none() {
        return Err(Error::new_spanned(
            signature.fn_token,
            "an AI function waits for a model: make it `async`",
        ));
    }
    let answer = answer_type(&signature)?.clone();
    let (name, task) = (signature.ident.clone(), template(&attributes, &signature)?);

    let tool = match signature.receiver() {
        _ if !tool => None,
        Some(receiver) => return Err(Error::new_spanned(receiver, "`tool` is for functions without `self`")),
        None => {
            let tool = tool::describe(&Default::default(), &attributes, &mut signature, quote!(#name))?;
            let (maker, doc) = (format_ident!("{name}_tool"), format!("`{name}` as a tool for an agent."));
            Some(quote!(#[doc = #doc] #visibility fn #maker() -> impl ::strands_rs::Tool + 'static { #tool }))
        }
    };
    let agent = agent.map_or_else(|| quote!(::strands_rs::Agent::builder()), ToTokens::into_token_stream);
    let max_attempts =
        max_attempts.map_or_else(|| quote!(#DEFAULT_MAX_ATTEMPTS), ToTokens::into_token_stream);
    let checks = post_conditions.iter().map(|check| {
        let (label, verdict) = match check {
            // A direct call lets `&String` become `&str`.
            Expr::Path(_) => (check.to_token_stream().to_string(), quote!(#check(&__answer))),
            _ => (
                check.to_token_stream().to_string(),
                quote!(::strands_rs::__private::apply(&__answer, #check)),
            ),
        };
        quote!(__task.judge(#label, ::strands_rs::__private::Pending(#verdict).wait().await)?;)
    });
    let label = name.to_string();
    Ok(quote! {
        #(#attributes)*
        #visibility #signature {
            #[allow(unused_imports)]
            use ::strands_rs::__private::Ready as _;
            let __prompt = ::std::format!(#task);
            let __agent = (#agent) #(#settings)* .build().await?;
            let mut __task = ::strands_rs::__private::Task::new(#label, __agent, __prompt, #max_attempts);
            loop {
                let __answer: #answer = __task.attempt().await?;
                #(#checks)*
                if __task.has_passed() {
                    return ::std::result::Result::Ok(__answer);
                }
            }
        }
        #tool
    })
}

fn declaration(input: ParseStream<'_>) -> Result<(Vec<Attribute>, Visibility, Signature)> {
    let parts = (input.call(Attribute::parse_outer)?, input.parse()?, input.parse());
    let signature =
        parts.2.map_err(|error: Error| Error::new(error.span(), "`#[ai_function]` goes on a function"))?;
    if input.parse::<Option<Token![;]>>()?.is_none()
        && let Some(statement) = input.parse::<Block>()?.stmts.first()
    {
        return Err(Error::new_spanned(statement, "the model is the body of an AI function: leave it empty"));
    }
    Ok((parts.0, parts.1, signature))
}

fn answer_type(signature: &Signature) -> Result<&Type> {
    if let ReturnType::Type(_, returned) = &signature.output
        && let Type::Path(path) = &**returned
        && let Some(last) = path.path.segments.last().filter(|last| last.ident == "Result")
        && let PathArguments::AngleBracketed(arguments) = &last.arguments
        && let Some(GenericArgument::Type(answer)) = arguments.args.first()
    {
        return Ok(answer);
    }
    Err(Error::new_spanned(signature, "an AI function can fail: return `strands_rs::Result<YourType>`"))
}

/// The doc comment, provided that each of its placeholders names an argument.
fn template(attributes: &[Attribute], signature: &Signature) -> Result<LitStr> {
    let (task, _) = docs::split_arguments(&docs::text(attributes));
    if task.is_empty() {
        return Err(Error::new_spanned(&signature.ident, "the doc comment is the model's task: add one"));
    }
    let name = |input: &FnArg| match input {
        FnArg::Typed(parameter) => tool::field_name(parameter).map(|name| name.to_string()),
        FnArg::Receiver(_) => Ok("self".into()),
    };
    let names = signature.inputs.iter().map(name).collect::<Result<Vec<_>>>()?;
    for placeholder in task.replace("{{", "").split('{').skip(1) {
        let wanted = placeholder.split(['}', ':', '\n']).next().unwrap_or_default();
        if !names.iter().any(|name| name.trim_start_matches("r#") == wanted) {
            let text =
                format!("the task has `{{{wanted}}}`, which is no argument; write a plain brace twice");
            return Err(Error::new_spanned(&signature.ident, text));
        }
    }
    Ok(LitStr::new(&task, signature.ident.span()))
}

impl Options {
    fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            let (key, one) = (&option.path, || option.value()?.parse::<Expr>());
            let list = || Ok::<_, Error>(option.value()?.parse::<ExprArray>()?.elems);
            match key.get_ident().map(Ident::to_string).as_deref() {
                Some("agent") => options.agent = Some(one()?),
                Some("model" | "system_prompt") => {
                    options.settings.push(one().map(|value| quote!(.#key(#value)))?)
                }
                Some("tools") => options.settings.extend(list()?.iter().map(|tool| quote!(.tool(#tool)))),
                Some("post_conditions") => options.post_conditions.extend(list()?),
                Some("max_attempts") => options.max_attempts = Some(one()?),
                Some("code_execution") => options.settings.push(quote!(.code_mode())),
                Some("tool") => options.tool = true,
                _ => return Err(option.error(OPTIONS)),
            }
            Ok(())
        });
        parser.parse2(tokens).map(|()| options)
    }
}
