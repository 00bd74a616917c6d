package e2e

import (
	"errors"

	"github.com/rogpeppe/go-internal/testscript"
)

// commands is what scenarios can say beyond testscript's own commands. Each is
// described at its method.
var commands = map[string]struct {
	run   func(s *script, args []string) error
	usage string
}{
	"commit":    {(*script).commit, "[-C DIR] [-b BRANCH] [MESSAGE]"},
	"gitserver": {(*script).gitServer, "down|up|delay DURATION [DIR]"},
	"gitlogin":  {(*script).gitLogin, "USER PASSWORD"},
	"host":      {(*script).controlHost, "down|up|delay DURATION|throttle SECONDS|login USER PASSWORD|tags hang|tags throttle SECONDS"},
	"images":    {(*script).imageRepositories, "FILE PREFIX COUNT"},
	"artifact":  {(*script).pushArtifact, "DIR REPOSITORY:TAG"},
	"cosign":    {(*script).cosign, "key FILE|sign FILE REPOSITORY:TAG|bundle FILE REPOSITORY:TAG"},
	"replace":   {(*script).replace, "FILE OLD NEW"},
	"release":   {(*script).release, "FILE NAME [SPEC-LINE...]"},
	"unit":      {(*script).unit, "NAME[=FOLDER] [SPEC-LINE...]"},
	"maps":      {(*script).configMaps, "FILE NAME[*COUNT]..."},
	"predicted": {(*script).predicted, "DIFF.json SYNC.json"},
	"noise":     {(*script).noise, "FILE BYTES"},
	"bucket":    {(*script).bucket, "DIR"},
	"tlsfront":  {(*script).tlsFront, ""},
	"offer":     {(*script).offer, "NAME DIR REVISION [DIGEST]"},
	"download":  {(*script).download, "[-n NAMESPACE] KIND/NAME|URL FILE"},
	"cptree":    {(*script).copyTree, "SRC DST"},

	"bootstrap": {(*script).bootstrap, "[PATH]"},
	"fetch":     {(*script).fetch, "[-n NAMESPACE] [NAME]"},
	"await":     {(*script).await, "[-n NAMESPACE] KIND/NAME exists|gone|.JSON.PATH VALUE|TYPE[=STATUS] [REGEXP]"},
	"check":     {(*script).check, "[-n NAMESPACE] KIND/NAME exists|gone|.JSON.PATH VALUE|TYPE[=STATUS] [REGEXP]"},
	"capture":   {(*script).capture, "VAR [-n NAMESPACE] KIND/NAME .JSON.PATH"},
	"forge":     {(*script).forge, "RELEASE STATUS [OLD NEW]"},
	"revisions": {(*script).revisions, "[-n NAMESPACE] RELEASE [STATUS...]"},

	"eventually":   {(*script).eventually, "[-stdout REGEXP] PROGRAM [ARG...]"},
	"flux":         {(*script).flux, "ARG..."},
	"keep":         {(*script).keep, "VAR"},
	"exits":        {(*script).exits, "CODE PROGRAM [ARG...]"},
	"reconciler":   {(*script).control, "[-as NAME] start [FLAG...]|stop|kill|restart|freeze|thaw|ends CODE|logs TEXT|neverlogs TEXT"},
	"othercluster": {(*script).otherCluster, "KUBECONFIG"},
	"fluxengine":   {(*script).fluxEngine, ""},
	"fluxstate":    {(*script).stateOfFlux, "record|replay FILE"},
	"metric":       {(*script).metric, "REGEXP"},

	"page":   {(*script).page, "open [FLAG...]|shows REGEXP|holds SCRIPT|click TEXT|keys KEY...|window WIDTHxHEIGHT light|dark|picture NAME"},
	"posted": {(*script).posted, "[-count N] REGEXP"},
	"push":   {(*script).push, "URL TOKEN STATUS"},

	"webhook": {(*script).webhook, "stamp|deny|off"},
	"rival":   {(*script).rival, "[-status] -times N|-for DURATION KIND/NAME PATCH, or wait"},

	"requests":     {(*script).requests, "mark|max N|exactly N " + filterUsage},
	"impersonated": {(*script).impersonated, "USER NAMESPACE NAME..."},
	"quiet":        {(*script).quiet, "DURATION " + filterUsage},
	"settle":       {(*script).settle, filterUsage},
}

// scriptCommands adapts commands to testscript. "!" demands a [mismatch], so
// that a typing error or an outage cannot pass for the expected failure.
func scriptCommands() map[string]func(*testscript.TestScript, bool, []string) {
	adapted := map[string]func(*testscript.TestScript, bool, []string){}
	for name, command := range commands {
		adapted[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			s := ts.Value(scriptKey{}).(*script)
			s.TestScript = ts
			switch err := command.run(s, args); {
			case errors.Is(err, errUsage):
				ts.Fatalf("usage: %s %s", name, command.usage)
			case negated && err == nil:
				ts.Fatalf("unexpected success")
			case negated && errors.As(err, new(mismatch)):
				ts.Logf("[%v]", err)
			default:
				ts.Check(err)
			}
		}
	}
	return adapted
}
