package cli

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/spf13/cobra"

	"holdfast/internal/client"
	"holdfast/internal/delta"
	"holdfast/internal/object"
)

//go:generate go test -run TestManual -update

// results has the type that each command prints with -o json.
var results = map[string]reflect.Type{
	"status": reflect.TypeFor[client.Status](), "sync": reflect.TypeFor[syncResult](), "diff": reflect.TypeFor[delta.Report](),
	"drift": reflect.TypeFor[client.DriftReport](), "log": reflect.TypeFor[client.Event](), "pause": reflect.TypeFor[pauseResult](),
	"resume": reflect.TypeFor[syncResult](), "rollback": reflect.TypeFor[syncResult](), "approve": reflect.TypeFor[syncResult](),
	"check": reflect.TypeFor[client.CheckReport](), "install": reflect.TypeFor[installResult](), "uninstall": reflect.TypeFor[uninstallResult](),
	"migrate": reflect.TypeFor[migrateResult](), "v1": reflect.TypeFor[conversionResult](),
}

const manners = `Where several exit codes apply, the order is 2, 1, 4, 3. A unit's state is Live, Progressing, Waiting, Drifted, Paused,
Held or Failed; Waiting is not failure.

- Results go to standard output. Colour and prompts appear only on a terminal, and ` + "`NO_COLOR`" + ` turns colour off.
- In the JSON shapes below, ` + "`?`" + ` marks a field that is left out when empty, and an ID is ` + "`{group?, kind, namespace?, name}`" + `.
  Later releases may add fields.
- Linked as ` + "`kubectl-holdfast`" + ` on your PATH, it is ` + "`kubectl holdfast`" + `.
- It acts with your rights. If you may list Kustomizations and HelmReleases in one namespace only, you get that namespace.
`

// manual returns docs/cli.md.
func manual() string {
	root := newRoot(&session{})
	root.InitDefaultCompletionCmd()
	var page strings.Builder
	fmt.Fprintf(&page, "<!-- Generated from the commands by make generate. -->\n\n# The command line\n\n%s\n\n%s\n```text\n%s```\n", root.Long, manners, root.PersistentFlags().FlagUsages())
	for _, command := range root.Commands() {
		describe(&page, command)
	}
	return page.String()
}

func describe(page *strings.Builder, command *cobra.Command) {
	fmt.Fprintf(page, "\n## %s %s\n\n%s.\n", command.Parent().CommandPath(), command.Use, command.Short)
	if command.Long != "" {
		fmt.Fprintf(page, "\n%s\n", strings.TrimSpace(command.Long))
	}
	if command.Example != "" {
		fmt.Fprintf(page, "\n```sh\n%s\n```\n", strings.TrimSpace(strings.ReplaceAll(command.Example, "\n  ", "\n")))
	}
	if flags := command.LocalFlags().FlagUsages(); flags != "" {
		fmt.Fprintf(page, "\n```text\n%s```\n", flags)
	}
	if result, prints := results[command.Name()]; prints {
		fmt.Fprintf(page, "\nJSON: `%s`\n", shape(result))
	}
	for _, child := range command.Commands() {
		if results[child.Name()] != nil {
			describe(page, child)
		}
	}
}

// shape writes the fields of a type as JSON has them.
func shape(t reflect.Type) string {
	switch {
	case t == reflect.TypeFor[object.ID]():
		return "ID"
	case t.Implements(reflect.TypeFor[json.Marshaler]()):
		return ""
	case t.Kind() == reflect.Pointer:
		return shape(t.Elem())
	case t.Kind() == reflect.Slice:
		return "[" + shape(t.Elem()) + "]"
	case t.Kind() != reflect.Struct:
		return ""
	}
	var fields []string
	for _, field := range reflect.VisibleFields(t) {
		if name, options, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			if options != "" {
				name += "?"
			}
			fields = append(fields, strings.TrimSuffix(name+": "+shape(field.Type), ": "))
		}
	}
	return "{" + strings.Join(fields, ", ") + "}"
}
