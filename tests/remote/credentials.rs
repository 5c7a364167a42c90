//! Where the keys for S3 come from.

use std::fs;

use super::{ACCESS_KEY, ENDPOINT, SECRET_KEY, Store};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs ci/s3 start"]
async fn keys_come_from_the_plugin_the_environment_or_a_profile() {
    let keyed = Store::s3();
    keyed.put("a.csv", "n\n1\n").await;
    let bare = keyed.with(ACCESS_KEY, "").with(SECRET_KEY, "");
    let file = keyed.scratch.path().join("credentials");
    let profiles = "[default]\naws_access_key_id = writer\naws_secret_access_key = wrong-secret\n\
        [work]\naws_access_key_id=reader\naws_secret_access_key=reader-secret\n\
        [assumed]\nrole_arn = arn:aws:iam::1:role/r\n";
    fs::write(&file, profiles).unwrap();
    let file = ("AWS_SHARED_CREDENTIALS_FILE", file.to_str().unwrap());
    let run = |store: &Store, variables: &[(&str, &str)]| {
        let mut command = store.command("SELECT 'found' FROM far.`a.csv`");
        let output =
            command.envs(variables.iter().copied()).env("KIRI_LOG", "trace").output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!said.contains("-secret") && !said.contains("stale-token"), "{said}");
        (output.status.success(), said)
    };
    let works = |store: &Store, variables: &[_]| {
        let (is_done, said) = run(store, variables);
        assert!(is_done && said.contains("found"), "{said}");
    };
    let fails = |store: &Store, variables: &[_], words| {
        let (is_done, said) = run(store, variables);
        assert!(!is_done && said.contains(words), "{said}");
    };
    let (key, secret) = (("AWS_ACCESS_KEY_ID", "reader"), "AWS_SECRET_ACCESS_KEY");
    works(&keyed, &[key, (secret, "wrong-secret"), ("AWS_SESSION_TOKEN", "stale-token")]);
    works(&bare, &[key, (secret, "reader-secret"), file]);
    works(&bare, &[file, ("AWS_PROFILE", "work")]);
    works(&bare.with("fs.s3a.auth.profile.name", "work"), &[file, key, (secret, "wrong-secret")]);
    let endpoint = ("AWS_ENDPOINT_URL", keyed.config[ENDPOINT].as_str());
    works(&keyed.with(ENDPOINT, "").with("fs.s3a.endpoint.region", "us-east-1"), &[endpoint]);
    fails(&bare, &[file], "SignatureDoesNotMatch");
    fails(&bare, &[file, ("AWS_PROFILE", "none")], "\"none\" has no keys");
    fails(&bare, &[file, ("AWS_PROFILE", "assumed")], "role_arn is not supported");
    fails(&bare, &[], "there are no credentials");
    let anonymous = "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider";
    fails(&keyed.with("fs.s3a.aws.credentials.provider", anonymous), &[], "AccessDenied");
    fails(&Store { connection: "s3://nothing".into(), ..keyed.clone() }, &[], "NoSuchBucket");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs ci/s3 start"]
async fn keys_that_may_only_read_can_read_a_stored_table() {
    let store = Store::s3();
    let (_server, client) = store.serve().await;
    client.run("CREATE TABLE t AS SELECT 1 AS n").await;
    let (_other, reader) =
        store.with(ACCESS_KEY, "reader").with(SECRET_KEY, "reader-secret").serve().await;
    assert_eq!(reader.all("t").await, ["1"]);
    for sql in ["INSERT INTO t VALUES (2)", "DROP TABLE t", "CREATE VIEW v AS SELECT 1"] {
        reader.fails(sql, "42501", "AccessDenied").await;
    }
}
