//! What people write on issues and pull requests: comments, reviews, and remarks on lines.

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::{Forge, Result, User, or_default};

/// A comment, a review, or one of a review's remarks on a line.
#[derive(Deserialize)]
pub struct Comment {
    pub id: u64,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    /// The file that a remark is about. It is empty for anything else.
    #[serde(default, deserialize_with = "or_default")]
    pub path: String,
    /// The part of the diff that ends with the line that a remark is about.
    #[serde(default, deserialize_with = "or_default")]
    pub diff_hunk: String,
    #[serde(default, deserialize_with = "or_default")]
    user: User,
    /// Gitea sets this for text that was migrated, and names the migrating user as its author.
    #[serde(default, deserialize_with = "or_default")]
    original_author: String,
    #[serde(default, deserialize_with = "or_default")]
    state: String,
}

impl Comment {
    /// It is empty if the author has no account here.
    pub fn author(&self) -> &str {
        if self.original_author.is_empty() { &self.user.login } else { "" }
    }

    pub fn is_approval(&self) -> bool {
        self.state == "APPROVED"
    }
}

impl Forge {
    /// The comments on an issue or a pull request as a whole, oldest first.
    pub fn comments(&self, number: u64) -> Result<Vec<Comment>> {
        self.client.list(&format!("/issues/{number}/comments"), &[])
    }

    pub fn add_comment(&self, number: u64, body: &str) -> Result<()> {
        let path = format!("/issues/{number}/comments");
        self.client.write::<IgnoredAny>(Method::POST, &path, &json!({"body": body}))?;
        Ok(())
    }

    /// The reviews that have been submitted, and not dismissed.
    pub fn reviews(&self, number: u64) -> Result<Vec<Comment>> {
        let mut reviews: Vec<Comment> =
            self.client.list(&format!("/pulls/{number}/reviews"), &[])?;
        reviews
            .retain(|review| !["PENDING", "DISMISSED", "REQUEST_REVIEW"].contains(&&*review.state));
        Ok(reviews)
    }

    /// A review's remarks on lines.
    pub fn remarks(&self, number: u64, review: u64) -> Result<Vec<Comment>> {
        self.client.list(&format!("/pulls/{number}/reviews/{review}/comments"), &[])
    }
}
