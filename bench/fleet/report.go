package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
	"time"
)

// figure is one measurement. Less is better.
type figure struct {
	name, unit string
	value      float64
}

func (f figure) String() string {
	switch {
	case f.name == "":
		return ""
	case f.unit == "ms" && f.value >= 1000:
		return fmt.Sprintf("%.1f s", f.value/1000)
	case f.unit == "%" || f.unit == "ms" && f.value < 20:
		return fmt.Sprintf("%.1f %s", f.value, f.unit)
	}
	return strings.TrimSpace(fmt.Sprintf("%.0f %s", f.value, f.unit))
}

// results are those of one engine.
type results struct {
	engine  string
	figures []figure
}

func (r *results) add(name, unit string, value float64) {
	r.figures = append(r.figures, figure{name, unit, value})
}

func (r *results) addTime(name string, took time.Duration) { r.add(name, "ms", took.Seconds()*1000) }

func (r results) get(name string) figure {
	if i := slices.IndexFunc(r.figures, func(f figure) bool { return f.name == name }); i >= 0 {
		return r.figures[i]
	}
	return figure{}
}

// bestOfFlux returns the better of Flux's figures, or none.
func bestOfFlux(all []results, name string) (best figure) {
	for _, r := range all {
		if f := r.get(name); strings.HasPrefix(r.engine, "Flux") && f.name != "" && (best.name == "" || f.value < best.value) {
			best = f
		}
	}
	return best
}

// table has a row for each figure of the first engine.
func table(all []results) string {
	header := []string{"Measure"}
	for _, r := range all {
		header = append(header, r.engine)
	}
	if *fluxDir != "" {
		header = append(header, "Better Flux ÷ Holdfast")
	}
	rows := [][]string{header, slices.Repeat([]string{"---"}, len(header))}
	for _, own := range all[0].figures {
		row := []string{own.name}
		for _, r := range all {
			row = append(row, r.get(own.name).String())
		}
		ratio := ""
		if best := bestOfFlux(all, own.name); best.value > 0 && own.value > 0 {
			ratio = fmt.Sprintf("%.1f×", best.value/own.value)
		}
		rows = append(rows, append(row, ratio)[:len(header)])
	}
	var text strings.Builder
	for _, row := range rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
	}
	return text.String()
}

// draw gives a pair of bars for each time and for memory, each pair on a scale of its own.
func draw(all []results) string {
	const left, longest, pitch = 270, 360, 46
	var bars strings.Builder
	y := 16
	for _, own := range all[0].figures {
		flux := bestOfFlux(all, own.name)
		if flux.value == 0 || own.unit != "ms" && own.unit != "MiB" {
			continue
		}
		fmt.Fprintf(&bars, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>\n", left-10, y+20, html.EscapeString(own.name))
		for i, bar := range []struct {
			figure
			engine, colour string
		}{{own, holdfastName, "#1a7f64"}, {flux, "Flux", "#a0a7b0"}} {
			width := max(1, longest*bar.value/max(own.value, flux.value))
			fmt.Fprintf(&bars, "<rect x=\"%d\" y=\"%d\" width=\"%.0f\" height=\"15\" fill=\"%s\"/><text x=\"%.0f\" y=\"%d\">%s %s</text>\n",
				left, y+17*i, width, bar.colour, left+width+6, y+17*i+12, bar.engine, bar.figure)
		}
		y += pitch
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 %d" font-family="sans-serif" font-size="13">
<title>Holdfast beside the better of two Flux runs. Shorter is better.</title>
<rect width="100%%" height="100%%" fill="white"/>
%s</svg>
`, y, &bars)
}
