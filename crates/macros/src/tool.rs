//! `#[tool]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, FnArg, Ident, ImplItem, Item, ItemFn, ItemImpl, LitStr, Meta, Pat, PatType, Result,
    Signature, Type,
};

use crate::docs;

const MAX_NAME_LEN: usize = 64;

#[derive(Default)]
pub(crate) struct Options {
    name: Option<LitStr>,
    description: Option<LitStr>,
    internal: bool,
}

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    match syn::parse2(item)? {
        Item::Fn(function) => from_function(Options::parse(options)?, function),
        Item::Impl(block) if options.is_empty() => from_methods(block),
        Item::Impl(_) => Err(Error::new_spanned(options, "options go on the `#[tool]` of each method")),
        _ => Err(Error::new(Span::call_site(), "`#[tool]` goes on a function or on an `impl` block")),
    }
}

fn from_function(options: Options, mut function: ItemFn) -> Result<TokenStream> {
    if let Some(receiver) = function.sig.receiver() {
        return Err(Error::new_spanned(receiver, "for a method, put `#[tool]` on its `impl` block too"));
    }
    let (name, visibility) = (function.sig.ident.clone(), function.vis.clone());
    let tool = describe(&options, &function.attrs, &mut function.sig, quote!(#name))?;
    let docs: Vec<_> = function.attrs.iter().filter(|attribute| docs::is_doc(attribute)).collect();
    let function = ItemFn { vis: syn::Visibility::Inherited, ..function.clone() };
    Ok(quote! {
        #(#docs)*
        #visibility fn #name() -> impl ::strands_rs::Tool + 'static {
            #function
            #tool
        }
    })
}

fn from_methods(mut block: ItemImpl) -> Result<TokenStream> {
    if let Some((_, name, _)) = &block.trait_ {
        return Err(Error::new_spanned(name, "`#[tool]` goes on a type's own `impl` block, not a trait's"));
    }
    let mut tools = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else { continue };
        let is_mark = |mark: &Attribute| mark.path().segments.last().is_some_and(|last| last.ident == "tool");
        let Some(position) = method.attrs.iter().position(is_mark) else { continue };
        let options = match method.attrs.remove(position).meta {
            Meta::Path(_) => Options::default(),
            other => Options::parse(other.require_list()?.tokens.clone())?,
        };
        let name = method.sig.ident.clone();
        let callee = match method.sig.receiver() {
            None => quote!(Self::#name),
            Some(receiver) if receiver.reference.is_some() && receiver.mutability.is_none() => {
                quote!(__this.#name)
            }
            Some(receiver) => {
                let text =
                    "calls can overlap, so a tool takes `&self`; keep what changes in a `Mutex` or an atomic";
                return Err(Error::new_spanned(receiver, text));
            }
        };
        let tool = describe(&options, &method.attrs, &mut method.sig, callee)?;
        let conditions = method.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
        tools.push(quote!(#(#conditions)* {
            let __this = self.clone();
            __tools.push(::std::sync::Arc::new(#tool));
        }));
    }
    if tools.is_empty() {
        return Err(Error::new_spanned(
            &block.self_ty,
            "put `#[tool]` on each method that the model may call",
        ));
    }
    let (owner, (parameters, _, bounds)) = (&block.self_ty, block.generics.split_for_impl());
    Ok(quote! {
        #block
        impl #parameters ::strands_rs::Toolkit for #owner #bounds {
            fn tools(self: ::std::sync::Arc<Self>) -> ::std::vec::Vec<::std::sync::Arc<dyn ::strands_rs::Tool>> {
                let mut __tools = ::std::vec::Vec::<::std::sync::Arc<dyn ::strands_rs::Tool>>::new();
                #(#tools)*
                __tools
            }
        }
    })
}

/// The expression for a tool that calls `callee`. Takes from the parameters what only a schema can carry.
pub(crate) fn describe(
    options: &Options,
    attributes: &[Attribute],
    signature: &mut Signature,
    callee: TokenStream,
) -> Result<TokenStream> {
    if let Some(parameter) = signature.generics.type_params().next() {
        return Err(Error::new_spanned(parameter, "a tool has one schema, so it cannot be generic"));
    }
    let name = options.name(&signature.ident)?;
    let (comment, mut explained) = docs::split_arguments(&docs::text(attributes));
    let description = options.description.as_ref().map_or(comment, LitStr::value);
    if description.trim().is_empty() {
        let text = "the model picks a tool by its description: add a doc comment, or `description = \"...\"`";
        return Err(Error::new_spanned(&signature.ident, text));
    }

    let (mut fields, mut arguments) = (Vec::new(), Vec::new());
    let keep = signature.receiver().map(|_| quote!(let __this = __this.clone();));
    for input in &mut signature.inputs {
        let FnArg::Typed(parameter) = input else { continue };
        let lent_option = lent_option(&parameter.ty);
        let (owned, borrow) = owned(lent_option.unwrap_or(&parameter.ty))?;
        if last_name(&parameter.ty).is_some_and(|name| name == "ToolContext") {
            arguments.push(quote!(#borrow __cx));
            continue;
        }
        let field = field_name(parameter)?;
        let explanation = explained.extract_if(.., |(name, _)| field.unraw() == name).map(|(_, text)| text);
        let is_for_schema = |attribute: &mut Attribute| {
            ["doc", "serde", "schemars"].iter().any(|name| attribute.path().is_ident(name))
        };
        let for_schema = parameter.attrs.extract_if(.., is_for_schema);
        let (owned, argument) = match lent_option {
            Some(_) => (
                quote!(::std::option::Option<#owned>),
                quote!(__input.#field.as_ref().map(::std::borrow::Borrow::borrow)),
            ),
            None => (owned, quote!(#borrow __input.#field)),
        };
        fields.push(quote!(#(#[doc = #explanation])* #(#for_schema)* #field: #owned));
        arguments.push(argument);
    }
    if let Some((stray, _)) = explained.first() {
        let text =
            format!("the doc comment describes an argument `{stray}`, which the function does not take");
        return Err(Error::new_spanned(&signature.ident, text));
    }

    let wait = signature.asyncness.map(|_| quote!(.await));
    let mut work = quote_spanned! {signature.output.span()=>
        let __value = ::strands_rs::__private::Returned(#callee(#(#arguments),*) #wait).settle()?;
        ::strands_rs::__private::Answer(__value).into_output()
    };
    if wait.is_none() {
        work = quote!(::strands_rs::__private::blocking(move || { #work }).await);
    }
    let internal = options.internal.then(|| quote!(.internal()));
    Ok(quote! {{
        #[allow(unused_imports)]
        use ::strands_rs::__private::{AsJson as _, Infallible as _};
        #[derive(::strands_rs::__private::serde::Deserialize, ::strands_rs::__private::schemars::JsonSchema)]
        #[serde(crate = "::strands_rs::__private::serde")]
        #[schemars(crate = "::strands_rs::__private::schemars")]
        struct __Input { #(#fields),* }
        ::strands_rs::tool_fn(#name, #description, move |__cx: ::strands_rs::ToolContext, __input: __Input| {
            #keep
            async move { #work }
        }) #internal
    }})
}

impl Options {
    fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|option| {
            match option.path.get_ident().map(Ident::to_string).as_deref() {
                Some("name") => options.name = Some(option.value()?.parse()?),
                Some("description") => options.description = Some(option.value()?.parse()?),
                Some("internal") => options.internal = true,
                _ => return Err(option.error("unknown option; expected `name`, `description` or `internal`")),
            }
            Ok(())
        });
        parser.parse2(tokens).map(|()| options)
    }

    fn name(&self, function: &Ident) -> Result<String> {
        let name = self.name.as_ref().map_or_else(|| function.unraw().to_string(), LitStr::value);
        let is_legal = name.len() <= MAX_NAME_LEN
            && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let text = "providers take a name of 1 to 64 ASCII letters, digits, `_` and `-` that starts with a letter or `_`";
        is_legal
            .then_some(name)
            .ok_or(Error::new(self.name.as_ref().map_or(function.span(), LitStr::span), text))
    }
}

pub(crate) fn field_name(parameter: &PatType) -> Result<Ident> {
    match &*parameter.pat {
        Pat::Ident(pattern) => Ok(pattern.ident.clone()),
        other => {
            Err(Error::new_spanned(other, "the model fills parameters by name, so this needs a plain one"))
        }
    }
}

/// The type that holds an argument, and the `&` that lends it if the function borrows it.
fn owned(parameter: &Type) -> Result<(TokenStream, Option<TokenStream>)> {
    match parameter {
        Type::ImplTrait(_) => {
            Err(Error::new_spanned(parameter, "a tool has one schema, so this needs a concrete type"))
        }
        Type::Reference(reference) if reference.mutability.is_some() => {
            Err(Error::new_spanned(parameter, "nobody would see a change to an argument; take it by value"))
        }
        Type::Reference(reference) => {
            let holder = match &*reference.elem {
                Type::Slice(syn::TypeSlice { elem, .. }) => quote!(::std::vec::Vec<#elem>),
                lent if last_name(lent).is_some_and(|name| name == "str") => quote!(::std::string::String),
                lent if last_name(lent).is_some_and(|name| name == "Path") => quote!(::std::path::PathBuf),
                lent => quote!(#lent),
            };
            Ok((holder, Some(quote!(&))))
        }
        _ => Ok((quote!(#parameter), None)),
    }
}

/// The `&T` of an `Option<&T>`.
fn lent_option(parameter: &Type) -> Option<&Type> {
    let Type::Path(path) = parameter else { return None };
    let option = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let syn::PathArguments::AngleBracketed(generics) = &option.arguments else { return None };
    match generics.args.first()? {
        syn::GenericArgument::Type(lent @ Type::Reference(_)) => Some(lent),
        _ => None,
    }
}

fn last_name(parameter: &Type) -> Option<&Ident> {
    match parameter {
        Type::Reference(reference) => last_name(&reference.elem),
        Type::Path(path) => path.path.segments.last().map(|last| &last.ident),
        _ => None,
    }
}
