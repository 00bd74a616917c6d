package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"holdfast/internal/client"
	"holdfast/internal/delta"
	"holdfast/internal/object"
)

// diffLine is one line of a diff, safe for a terminal.
type diffLine struct {
	depth      int
	mark, text string
}

func (l diffLine) indented() string {
	return strings.Repeat("  ", l.depth) + strings.TrimPrefix(l.mark+" ", " ") + l.text
}

func (l diffLine) colour() colour {
	return map[string]colour{"+": green, "-": red, "!": red, "~": yellow}[l.mark]
}

func isDeletion(change delta.Change) bool { return change.Effect == delta.Delete }

// diffLines lists what is written unit by unit, and then what is deleted.
func diffLines(report delta.Report, summary bool) (lines []diffLine) {
	add := func(depth int, mark, text string) { lines = append(lines, diffLine{depth, mark, plain(text)}) }
	for _, unit := range report.Units {
		written := slices.DeleteFunc(slices.Clone(unit.Changes), isDeletion)
		if len(written)+len(unit.Notes)+len(unit.Errors) > 0 || unit.Action != "" {
			add(0, "", diffTitle(unit))
		}
		for _, change := range written {
			mark := map[delta.Effect]string{delta.Add: "+", delta.Update: "~", delta.Recreate: "~"}[change.Effect]
			add(1, mark, change.Object.String()+remarks(change, summary))
			if !summary {
				lines = append(lines, fieldLines(change.Fields)...)
			}
		}
		for _, note := range unit.Notes {
			add(1, "", "note: "+note)
		}
		for line := range strings.Lines(strings.Join(unit.Errors, "\n")) {
			add(1, "!", strings.TrimSpace(line))
		}
	}
	for _, unit := range report.Units {
		if i := slices.IndexFunc(unit.Changes, isDeletion); i >= 0 {
			add(0, "", "Deleted by "+diffName(unit))
			for _, change := range unit.Changes[i:] {
				add(1, "-", change.Object.String()+remarks(change, summary))
			}
		}
	}
	return lines
}

func diffName(unit delta.Unit) string {
	if unit.ID.Name == "" {
		return unit.Origin.File
	}
	return client.Name(unit.ID)
}

func diffTitle(unit delta.Unit) string {
	title := diffName(unit)
	if unit.Origin.File != "" && unit.ID.Name != "" {
		title += " (" + unit.Origin.File + ")"
	}
	switch {
	case unit.Errors != nil:
		return title + ": FAILS"
	case unit.Action != "" && unit.ID.Is(object.HelmRelease):
		return title + ": Helm " + unit.Action
	case unit.Action != "":
		return title + ": " + unit.Action
	}
	return title
}

func remarks(change delta.Change, summary bool) string {
	var all []string
	add := func(holds bool, text string) {
		if holds {
			all = append(all, text)
		}
	}
	var fields []string
	for _, field := range change.Fields {
		fields = append(fields, strings.TrimSpace(field.Path[strings.LastIndex(field.Path, "].")+1:]+" "+fieldValues(field)))
	}
	add(summary && fields != nil, object.Join(fields, "; ", 3))
	add(change.Effect == delta.Recreate, "(deleted and made again)")
	add(change.Restarts, "(restarts pods)")
	add(change.Random > 0, "(draws "+client.Count(change.Random, "random value")+" anew)")
	add(change.From.Name != "", "(moves from "+client.Name(change.From)+")")
	add(change.Held != "", "(HELD for approval, since "+change.Held+")")
	add(change.Unchecked != "", "(not checked, since "+change.Unchecked+")")
	return strings.TrimRight("  "+strings.Join(all, " "), " ")
}

func fieldValues(field delta.Field) string {
	if field.Lines != nil {
		return ""
	}
	return cmp.Or(field.Before, "none") + " -> " + cmp.Or(field.After, "none")
}

func fieldLines(fields []delta.Field) (lines []diffLine) {
	for _, field := range fields {
		lines = append(lines, diffLine{3, "", plain(strings.TrimSpace(field.Path + "  " + fieldValues(field)))})
		for _, line := range field.Lines {
			lines = append(lines, diffLine{4, line[:1], plain(line[1:])})
		}
	}
	return lines
}

func diffVerdict(report delta.Report, online bool) string {
	of := func(effects ...delta.Effect) int {
		return report.Count(func(change delta.Change) bool { return slices.Contains(effects, change.Effect) })
	}
	if !slices.ContainsFunc(report.Units, delta.Unit.Different) {
		return fmt.Sprintf("No change in %s.", client.Count(report.Rendered, "unit"))
	}
	verdict := fmt.Sprintf("%d to add, %d to change, %d to delete", of(delta.Add), of(delta.Update, delta.Recreate), of(delta.Delete))
	if held := report.Count(func(change delta.Change) bool { return change.Held != "" }); held > 0 {
		verdict += fmt.Sprintf(" (%d held)", held)
	}
	writes, unchecked := of(delta.Add, delta.Update, delta.Recreate), report.Count(func(change delta.Change) bool { return change.Unchecked != "" })
	switch failing := len(slices.DeleteFunc(slices.Clone(report.Units), func(unit delta.Unit) bool { return unit.Errors == nil })); {
	case failing > 0:
		return fmt.Sprintf("%s. %s would FAIL.", verdict, client.Count(failing, "unit"))
	case !online || writes == 0:
		return verdict + "."
	case unchecked > 0:
		return fmt.Sprintf("%s. The server accepts %d, and could not check %d.", verdict, writes-unchecked, unchecked)
	}
	return fmt.Sprintf("%s. The server accepts all %d.", verdict, writes)
}

// markdown puts all of users' text in one code block, whose fence is longer than any in that text.
func markdown(verdict string, lines []diffLine) string {
	var body strings.Builder
	for _, line := range lines {
		fmt.Fprintf(&body, "%s %s%s\n", strings.Replace(cmp.Or(line.mark, " "), "~", "!", 1), strings.Repeat("  ", line.depth), line.text)
	}
	fence := "```"
	for strings.Contains(body.String(), fence) {
		fence += "`"
	}
	if lines == nil {
		return "**" + verdict + "**"
	}
	return fmt.Sprintf("**%s**\n\n%sdiff\n%s%s", verdict, fence, &body, fence)
}
