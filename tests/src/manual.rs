//! The pages of the manual, read as a Markdown renderer reads them.

use std::fs;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::repository;

/// An HTML comment that starts so says why the block after it is not run.
const NOT_RUN: &str = "<!-- not run: ";

/// One Markdown file.
#[derive(Default)]
pub struct Page {
    /// From the root of the checkout.
    pub path: String,
    pub blocks: Vec<Block>,
    /// What stands between backticks in the text.
    pub spans: Vec<String>,
    /// The targets of links and images.
    pub links: Vec<String>,
    pub headings: Vec<String>,
}

/// A fenced block.
pub struct Block {
    pub language: String,
    pub text: String,
    pub is_marked_not_run: bool,
}

impl Page {
    /// The README, the changelog and all of `docs/`.
    pub fn all() -> Vec<Self> {
        let names = repository().join("docs").read_dir().expect("the manual").flatten();
        let docs = names.map(|entry| format!("docs/{}", entry.file_name().display()));
        let paths = ["README.md", "CHANGELOG.md"].map(String::from).into_iter().chain(docs);
        paths.filter(|path| path.ends_with(".md")).map(|path| Self::read(&path)).collect()
    }

    pub fn read(path: &str) -> Self {
        let source = fs::read_to_string(repository().join(path)).expect(path);
        let mut page = Self { path: path.to_owned(), ..Self::default() };
        let (mut text, mut language, mut is_marked) = (String::new(), String::new(), false);
        for event in Parser::new_ext(&source, Options::ENABLE_TABLES) {
            match event {
                Event::Html(html) => is_marked = html.starts_with(NOT_RUN),
                Event::Text(more) => text += &more,
                Event::Code(span) => {
                    text += &span;
                    page.spans.push(span.into_string());
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))) => {
                    (text, language) = (String::new(), info.into_string());
                }
                Event::End(TagEnd::CodeBlock) => page.blocks.push(Block {
                    language: std::mem::take(&mut language),
                    text: text.clone(),
                    is_marked_not_run: std::mem::take(&mut is_marked),
                }),
                _ => {}
            }
        }
        page
    }

    /// The `sh` blocks that the tests must run.
    pub fn commands(&self) -> Vec<String> {
        let run = self.blocks.iter().filter(|block| block.language == "sh" && !block.is_marked_not_run);
        run.map(|block| block.text.clone()).collect()
    }
}
