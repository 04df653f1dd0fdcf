//! Brings a resource into state from Azure, or from another resource's state.

use vmss_model::{Call, Diagnostic, Family, Memory, PENDING, Provenance, Resource, Value, json};

use super::Stored;
use crate::Provider;
use crate::target::parse_id;

impl Provider {
    pub async fn import(&self, resource: &Resource, id: &str) -> Result<Stored, Diagnostic> {
        let mut target = self.target(resource, id, &Value::Null, Call::Read)?;
        let whole = target.fetch_whole().await.map_err(|error| target.failed("import", error))?;
        let live = whole
            .filter(|whole| target.within(whole).is_some())
            .ok_or_else(|| target.failed("import", "It does not exist. Check the id."))?;
        if let Some(better) = resource.better_type(&live) {
            return Err(target.failed("import", format!("It is not an {}. Import it as {better}.", resource.name)));
        }
        // Azure's own spelling is the likeliest to match the configuration's.
        let mut spelled = json::text(&live, "id").to_owned();
        if let (Family::Extension, Some(own)) = (resource.family, target.within(&live)) {
            spelled += &format!("/extensions/{}", json::text(own, "name"));
        }
        if let Some(spelled) = parse_id(&spelled, resource.family.arm_type()).ok().filter(|own| *own == target.id) {
            target.id = spelled;
        }
        let mut stored =
            target.stored_of(&live, &Stored::default()).await.map_err(|error| target.failed("import", error))?;
        let id = &target.id;
        let from_id =
            [("id", id.to_string()), ("name", id.name().into()), ("resource_group_name", id.resource_group().into())];
        let set = id.parent().map(|set| ("virtual_machine_scale_set_id", set.to_string()));
        from_id.into_iter().chain(set).for_each(|(name, part)| stored.state.set(name, part.into()));
        stored.state.set(PENDING, false.into());
        stored.private.memory.provenance = Provenance::Imported;
        Ok(stored)
    }
}

impl Stored {
    /// For a `moved` block. It needs no provider: Terraform may ask before configuring one.
    pub fn moved(self, source: &Resource, target: &Resource) -> Result<Stored, Diagnostic> {
        let refused = |why| Diagnostic::error("This resource cannot move there", why);
        let mut private = self.private.trusted_for(source, &self.state);
        let mut state = target.moved_from(source, self.state).map_err(refused)?;
        if source.name != target.name {
            // azurerm's legacy state lacks protected settings.
            private.memory = Memory { provenance: Provenance::Imported, holds_every_secret: false, ..private.memory };
            private.history = private.history.moved(source, target).map_err(refused)?;
            state.set(PENDING, private.history.ledger.is_due().into());
        }
        Ok(Stored { state, private })
    }
}
