//! Which case a model call is made for. A recording files its replies by this.

/// One repeat of one case. Outside any case, it is the default.
#[derive(Debug, Clone, Default)]
#[cfg_attr(not(feature = "harness"), expect(dead_code))]
pub(crate) struct Scope {
    pub(crate) case: String,
    pub(crate) repeat: usize,
    pub(crate) is_judge: bool,
}

tokio::task_local! {
    static CURRENT: Scope;
}

impl Scope {
    pub(crate) fn around<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, work)
    }
}

#[cfg(feature = "harness")]
impl Scope {
    pub(crate) fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Has `layer` see the current scope, on whatever task a session calls it.
    pub(crate) fn carry_into(layer: strands_harness::ModelLayer) -> strands_harness::ModelLayer {
        let scope = Self::current().unwrap_or_default();
        std::sync::Arc::new(move |name, real| CURRENT.sync_scope(scope.clone(), || layer(name, real)))
    }
}
