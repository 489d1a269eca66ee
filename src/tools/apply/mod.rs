//! Plans how to bring an activity in line with its file. It only reads. The file's defaults and its validation are the
//! node's own code, so a setting that the file leaves out is planned as the node would create it.

mod difference;
mod running;
mod stock;

use anyhow::Result;
use reqwest::Method;
use serde_json::{Map, Value, json};

use self::difference::Difference;
use self::running::Running;
pub use self::stock::StockChange;
use crate::api::activities::Clock;
use crate::api::{Client, Refused, printable};
use crate::audit::UniqueKeys;
use crate::domain::{ActivityId, Terms, Time};
use crate::http::ActivitySettings;

type Settings = Map<String, Value>;

pub struct Plan {
    pub id: ActivityId,
    pub is_new: bool,
    pub differences: Vec<Difference>,
    /// The edit of an activity that exists. It names only what differs.
    pub patch: Settings,
    pub stock: Vec<StockChange>,
    /// What stays other than the file says, and what follows at once from the file's times.
    pub notes: Vec<String>,
    /// What cannot be done. A plan that has any must not be carried out.
    pub obstacles: Vec<String>,
    /// The cause, if the plan opens a sale that its author may think is still to come.
    pub opens_at_once: Option<String>,
}

impl Plan {
    /// `file` is the JSON of the settings.
    pub async fn make(client: &Client, file: &str) -> Result<Self> {
        let invalid = |cause: String| Refused(printable(&format!("the file is not a valid activity: {cause}")));
        let UniqueKeys = serde_json::from_str(file).map_err(|error| invalid(error.to_string()))?;
        let given: ActivitySettings = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(file))
            .map_err(|error| invalid(error.to_string()))?;
        let Clock { now } = client.json(client.request(Method::GET, &["v1", "time"])).await?;
        let running = Running::fetch(client, &given.id, now).await?;

        // A file with no time to open means "now", and a sale that has opened has done that.
        let default_opening = running.as_ref().map_or(now, |running| now.min(running.status.opens_at));
        let (terms, stock) = given.terms(default_opening, None).map_err(|error| invalid(error.to_string()))?;
        let mut wanted = ActivitySettings::of_terms(&given.id, &terms, stock);
        // The default of `beacon` depends on the node, so a file that leaves it out leaves it to the node.
        let current_beacon = running.as_ref().and_then(|running| running.settings.get("beacon")?.as_bool());
        wanted.beacon = terms.draw.as_ref().and(given.beacon.or(current_beacon));
        let mut wanted = serde_json::from_value(json!(wanted))?;
        let mut plan = Self {
            id: given.id.clone(),
            is_new: running.is_none(),
            differences: Vec::new(),
            patch: Settings::new(),
            stock: Vec::new(),
            notes: Vec::new(),
            obstacles: Vec::new(),
            opens_at_once: None,
        };
        match &running {
            Some(running) => {
                running.keep_what_has_happened(&mut wanted, &mut plan);
                plan.compare(&running.settings, &wanted);
                running.find_obstacles(&terms, &mut plan);
            }
            None => plan.compare(&Settings::new(), &wanted),
        }
        if !plan.differences.is_empty() {
            plan.check_times(&terms, running.as_ref(), now);
            plan.check_carry_over(client, &terms, running.as_ref()).await?;
        }
        Ok(plan)
    }

    fn check_times(&mut self, terms: &Terms, running: Option<&Running>, now: Time) {
        if running.is_some_and(|running| running.status.state == "closed") {
            return;
        }
        if let Some(closes_at) = terms.closes_at.filter(|&closes_at| closes_at <= now) {
            let advice = "correct the time, or end the sale with `doorbuster activity close`";
            self.obstacles.push(format!("closes_at ({closes_at}) has passed, which closes a sale for good; {advice}"));
            return;
        }
        for phase in terms.phases.iter().filter(|phase| phase.starts_at <= now) {
            if running.is_none_or(|running| !running.has_begun(&phase.id)) {
                self.notes.push(format!("phase {} begins at once, since {} has passed", phase.id, phase.starts_at));
            }
        }
        if terms.is_on_schedule(now) && running.is_none_or(|running| running.status.state == "scheduled") {
            match terms.phase_at(now) {
                Some(phase) => {
                    self.opens_at_once =
                        Some(format!("the start of phase {} ({}) has passed", phase.id, phase.starts_at))
                }
                None if terms.opens_at < now => {
                    self.opens_at_once = Some(format!("opens_at ({}) has passed", terms.opens_at));
                }
                None if self.is_new => self.notes.push("the file has no opens_at, so the sale opens at once".into()),
                None => self.opens_at_once = Some("the file has no opens_at".into()),
            }
        }
    }

    async fn check_carry_over(&mut self, client: &Client, terms: &Terms, running: Option<&Running>) -> Result<()> {
        let known = running.and_then(|running| running.settings.get("carry_over")?.as_array());
        for from in terms.carry_over.iter().filter(|from| known.is_none_or(|known| !known.contains(&json!(from)))) {
            match client.status_if_any(from).await? {
                Some(status) if status.state == "closed" => {}
                Some(_) => self.obstacles.push(format!("carry_over: {from} is not closed")),
                None => self.obstacles.push(format!("carry_over: there is no activity {from}")),
            }
        }
        Ok(())
    }
}
