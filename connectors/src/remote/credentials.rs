//! Where the keys for S3 come from.
//!
//! `object_store` knows web identities and the roles of containers and instances. The shared
//! files of the AWS tools are read here.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use async_trait::async_trait;
use kiri_common::{Error, Result, SqlState};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, AwsCredential};
use object_store::{CredentialProvider, StaticCredentialProvider};

use super::Settings;
use super::settings::invalid;

const ACCESS_KEY: &str = "fs.s3a.access.key";
const SECRET_KEY: &str = "fs.s3a.secret.key";
const TOKEN: &str = "fs.s3a.session.token";
const PROVIDER: &str = "fs.s3a.aws.credentials.provider";
const PROFILE: &str = "fs.s3a.auth.profile.name";
const PROFILE_FILE: &str = "fs.s3a.auth.profile.file";
pub(super) const SETTINGS: [&str; 6] =
    [ACCESS_KEY, SECRET_KEY, TOKEN, PROVIDER, PROFILE, PROFILE_FILE];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Plugin,
    Environment,
    Profile,
    /// A web identity, or the role of the container or the instance.
    Role,
    Anonymous,
}

/// By how the name of a Java class for it begins.
const PROVIDERS: [(&str, &[Source]); 10] = [
    ("Simple", &[Source::Plugin]),
    ("Temporary", &[Source::Plugin]),
    ("Environment", &[Source::Environment]),
    ("Profile", &[Source::Profile]),
    ("WebIdentity", &[Source::Role]),
    ("Container", &[Source::Role]),
    ("InstanceProfile", &[Source::Role]),
    ("IAMInstance", &[Source::Role]),
    ("Anonymous", &[Source::Anonymous]),
    ("Default", &[Source::Environment, Source::Profile, Source::Role]),
];

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// In the order in which they are tried.
fn sources(settings: &Settings) -> Result<Vec<Source>> {
    let Some(classes) = settings.get(PROVIDER) else {
        return Ok(match settings.get(PROFILE).or(settings.get(PROFILE_FILE)) {
            Some(_) => vec![Source::Plugin, Source::Profile],
            None => vec![Source::Plugin, Source::Environment, Source::Profile, Source::Role],
        });
    };
    let of_class = |class: &str| {
        let name = class.rsplit('.').next().unwrap_or(class);
        let known = PROVIDERS.iter().find(|(start, _)| name.starts_with(start));
        known
            .map(|(_, sources)| *sources)
            .ok_or_else(|| Error::unsupported(format_args!("the credentials provider \"{class}\"")))
    };
    Ok(classes.split(',').map(str::trim).map(of_class).collect::<Result<Vec<_>>>()?.concat())
}

pub(super) fn check(settings: &Settings) -> Result<()> {
    match [ACCESS_KEY, SECRET_KEY, TOKEN].map(|name| settings.get(name)) {
        [None, None, None] | [Some(_), Some(_), _] => {}
        _ => return Err(invalid(format!("{ACCESS_KEY} and {SECRET_KEY} must both be set"))),
    }
    // They go into the headers of requests.
    if settings.secrets().any(|secret| !secret.trim().chars().all(|c| c.is_ascii_graphic())) {
        return Err(invalid("a key or token can hold only printable ASCII characters"));
    }
    sources(settings).map(drop)
}

fn credential<'a>(
    names: [&'a str; 3],
    get: impl Fn(&'a str) -> Option<String>,
) -> Option<AwsCredential> {
    let [key_id, secret_key, token] = names.map(get);
    Some(AwsCredential { key_id: key_id?, secret_key: secret_key?, token })
}

/// One profile of `~/.aws/config` and `~/.aws/credentials`.
#[derive(Default)]
pub(super) struct Profile(HashMap<String, String>);

impl Profile {
    fn name(settings: &Settings) -> Option<String> {
        settings.get(PROFILE).map(String::from).or_else(|| variable("AWS_PROFILE"))
    }

    /// Empty if there is no such profile.
    pub fn load(settings: &Settings) -> Self {
        let read = |given: Option<String>, usual| {
            let usual = || Some(env::home_dir()?.join(".aws").join(usual));
            fs::read_to_string(given.map(PathBuf::from).or_else(usual)?).ok()
        };
        let keys = settings.get(PROFILE_FILE).map(String::from);
        let files = [
            read(variable("AWS_CONFIG_FILE"), "config"),
            read(keys.or_else(|| variable("AWS_SHARED_CREDENTIALS_FILE")), "credentials"),
        ];
        let name = Self::name(settings).unwrap_or_else(|| "default".into());
        let (mut values, mut is_ours) = (HashMap::new(), false);
        for line in files.iter().flatten().flat_map(|text| text.lines()).map(str::trim) {
            if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
            {
                is_ours = section.strip_prefix("profile ").unwrap_or(section).trim() == name;
            } else if is_ours && let Some((key, value)) = line.split_once('=') {
                values.insert(key.trim().to_ascii_lowercase(), value.trim().to_owned());
            }
        }
        Self(values)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn credential(&self) -> Option<AwsCredential> {
        let names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
        credential(names, |name| self.get(name).map(String::from))
    }
}

/// Reads the files at each use, since other programs put fresh keys in them.
#[derive(Debug)]
struct FromProfile(Settings);

#[async_trait]
impl CredentialProvider for FromProfile {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let lost = || object_store::Error::Generic {
            store: "S3",
            source: "the AWS profile no longer has keys".into(),
        };
        Profile::load(&self.0).credential().map(Arc::new).ok_or_else(lost)
    }
}

/// Gives `builder`, which has read the environment, the first source that has anything.
pub(super) fn choose(
    builder: AmazonS3Builder,
    settings: &Settings,
    profile: &Profile,
) -> Result<AmazonS3Builder> {
    let missing = |message| Error::new(SqlState::INVALID_AUTHORIZATION, message);
    for source in sources(settings)? {
        let fixed = match source {
            Source::Plugin => credential([ACCESS_KEY, SECRET_KEY, TOKEN], |name| {
                settings.get(name).map(String::from)
            }),
            Source::Environment => credential(
                ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"],
                variable,
            ),
            Source::Profile => {
                let indirect = ["role_arn", "credential_process", "sso_session", "sso_start_url"];
                if let Some(key) = indirect.iter().find(|key| profile.get(key).is_some()) {
                    return Err(Error::unsupported(format_args!("an AWS profile with {key}")));
                }
                if profile.credential().is_some() {
                    return Ok(builder.with_credentials(Arc::new(FromProfile(settings.clone()))));
                }
                if let Some(name) = Profile::name(settings) {
                    return Err(missing(format!("the AWS profile \"{name}\" has no keys")));
                }
                None
            }
            Source::Role => {
                let has = |key| builder.get_config_value(&key).is_some();
                let is_given = (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
                    || has(Key::ContainerCredentialsRelativeUri)
                    || (has(Key::ContainerCredentialsFullUri)
                        && has(Key::ContainerAuthorizationTokenFile));
                let is_off = variable("AWS_EC2_METADATA_DISABLED")
                    .is_some_and(|value| value.eq_ignore_ascii_case("true"));
                if is_given || !is_off {
                    return Ok(builder);
                }
                None
            }
            Source::Anonymous => return Ok(builder.with_skip_signature(true)),
        };
        if let Some(fixed) = fixed {
            return Ok(builder.with_credentials(Arc::new(StaticCredentialProvider::new(fixed))));
        }
    }
    Err(missing("there are no credentials for S3".into()).hint(format!(
        "Set {ACCESS_KEY} and {SECRET_KEY} in the plugin's config, or start Kiri with \
         AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    )))
}
