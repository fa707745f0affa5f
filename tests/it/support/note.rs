//! Memory files written without Dormouse's own renderer, so that tests check the format independently.

#[derive(Clone)]
pub struct Note {
    pub path: String,
    claim: String,
    body: String,
    memory_type: String,
    created_at: String,
    head: String,
}

/// Builds a semantic memory whose title is its claim.
pub fn build_note(path: &str, claim: &str) -> Note {
    Note {
        path: path.to_owned(),
        claim: escape_html(claim),
        body: String::new(),
        memory_type: "semantic".to_owned(),
        created_at: super::EPOCH.to_owned(),
        head: String::new(),
    }
}

fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;")
}

impl Note {
    pub fn with_type(self, memory_type: &str) -> Self {
        Self { memory_type: memory_type.to_owned(), ..self }
    }

    pub fn with_created_at(self, time: &str) -> Self {
        Self { created_at: time.to_owned(), ..self }
    }

    pub fn with_body(self, text: &str) -> Self {
        Self { body: format!(" {}", escape_html(text)), ..self }
    }

    /// Adds the meta element `memhtml-<name>`.
    pub fn with_meta(mut self, name: &str, value: impl ToString) -> Self {
        self.head += &format!("<meta name=\"memhtml-{name}\" content=\"{}\">\n", escape_html(&value.to_string()));
        self
    }

    pub fn with_entity(self, entity: &str) -> Self {
        self.with_meta("entity", entity)
    }

    pub fn with_link(mut self, rel: &str, path: &str) -> Self {
        self.head += &format!("<link rel=\"memhtml-{rel}\" href=\"/{path}\">\n");
        self
    }

    pub fn with_task_status(self, status: &str) -> Self {
        self.with_type("task").with_meta("task-status", status)
    }

    /// Makes the note an episode of importance 1, which is decaying after 23 days.
    pub fn into_unimportant_episode(self) -> Self {
        self.with_type("episodic").with_meta("importance", 1)
    }

    pub fn to_html(&self) -> String {
        let Self { claim, body, memory_type, created_at, head, .. } = self;
        let status = if self.path.starts_with("archive/") { "archived" } else { "active" };
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n<title>{claim}</title>\n\
             <meta name=\"memhtml-type\" content=\"{memory_type}\">\n<meta name=\"memhtml-status\" content=\"{status}\">\n\
             <meta name=\"memhtml-created\" content=\"{created_at}\">\n<meta name=\"memhtml-updated\" content=\"{created_at}\">\n\
             {head}</head>\n<body>\n<article>\n<p><mark>{claim}</mark>{body}</p>\n</article>\n</body>\n</html>\n"
        )
    }
}
