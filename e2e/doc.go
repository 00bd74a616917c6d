// Package e2e tests Holdfast as it is used: the built binary, a real API
// server, a Git server, kubectl and helm. Run it with `make test`.
//
// A scenario is a testscript file. Those in testdata run side by side against
// one reconciler. Those in testdata/alone run one at a time, on a cluster with
// no Flux objects and no reconciler until they start one. Besides testscript's
// own commands they have those in the table [commands], and these variables:
//
//	$NS          the scenario's namespace, the default one of $KUBECONFIG
//	$REPO        the URL of its Git repository, whose working copy is $WORK/repo
//	$GIT         the URL of the Git server
//	$METRICS     the URL of the reconciler's metrics
//	$CORPUS      third-party charts and repositories, if [corpus] holds
//
// $NS and $REPO are also expanded in a scenario's files; nothing else is.
//
// A test in plain Go starts from [Shared], which gives it the same cluster.
//
// To run one scenario and see each of its commands:
//
//	make sandbox build
//	go test ./e2e -count=1 -v -run TestScenarios/sandbox -transcript
//
// To save the cluster's start-up, leave `bin/sandbox up --dir DIR` running and
// set HOLDFAST_SANDBOX=DIR. Only one test run may use it at a time.
package e2e
