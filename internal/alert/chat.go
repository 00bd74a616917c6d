package alert

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Commit messages, names and errors are other people's text. Each service gets them in a form that it does not interpret.

func (e Event) either(ifError, otherwise string) string {
	if e.Severity == Error {
		return ifError
	}
	return otherwise
}

// plain is the whole event as text.
func (e Event) plain(most int) string {
	return strings.TrimSpace(e.either("✗ ", "✓ ") + e.subject() + "\n" + clip(e.Message, most/2) + "\n" + clip(e.facts(), most/4))
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// slackPassing has the errors that another attempt may not meet, and the status that each amounts to.
var slackPassing = map[string]int{
	"ratelimited": http.StatusTooManyRequests, "rate_limited": http.StatusTooManyRequests, "request_timeout": http.StatusRequestTimeout,
	"internal_error": http.StatusInternalServerError, "service_unavailable": http.StatusServiceUnavailable,
}

// slack takes 3,000 characters in a block. Its API reports a failure in the body.
func slack(p provider, e Event) ([]request, error) {
	block := func(text string) fields {
		return fields{"type": "plain_text", "text": clip(text, 3000), "emoji": false}
	}
	blocks := []fields{{"type": "section", "text": block(cmp.Or(e.Message, e.Reason))}}
	if facts := e.facts(); facts != "" {
		blocks = append(blocks, fields{"type": "context", "elements": []fields{block(facts)}})
	}
	payload := fields{
		"username": cmp.Or(p.username, e.ReportingController), "text": slackEscaper.Replace(e.subject()), "mrkdwn": false,
		"attachments": []fields{{"color": e.either("#d1343f", "#14806a"), "fallback": slackEscaper.Replace(clip(e.Message, 200)), "blocks": blocks}},
	}
	if p.channel != "" {
		payload["channel"] = p.channel
	}
	r := post(p.address, payload).bearer(p.token)
	r.judge = func(body []byte) (int, string) {
		var answer struct{ Error string }
		if json.Unmarshal(body, &answer) != nil || answer.Error == "" {
			return 0, ""
		}
		return cmp.Or(slackPassing[answer.Error], http.StatusBadRequest), answer.Error
	}
	return []request{r}, nil
}

var teamsFailure = regexp.MustCompile(`endpoint returned HTTP error (\d{3})`)

// teams takes 28 KB, and JSON can make six bytes of one. A connector reports throttling in the body. A TextRun has no Markdown.
func teams(p provider, e Event) ([]request, error) {
	run := func(text, key string, value any) fields {
		return fields{"type": "RichTextBlock", "inlines": []fields{{"type": "TextRun", "text": text, key: value}}}
	}
	body := []fields{run(e.subject(), "weight", "bolder"), run(clip(e.Message, 2500), "color", e.either("attention", "default"))}
	if facts := e.facts(); facts != "" {
		body = append(body, run(clip(facts, 1200), "isSubtle", true))
	}
	r := post(p.address, fields{"type": "message", "attachments": []fields{{
		"contentType": "application/vnd.microsoft.card.adaptive",
		"content":     fields{"type": "AdaptiveCard", "version": "1.4", "body": body, "msteams": fields{"width": "Full"}},
	}}})
	r.judge = func(body []byte) (status int, why string) {
		if found := teamsFailure.FindSubmatch(body); found != nil {
			status, _ = strconv.Atoi(string(found[1]))
		}
		return status, ""
	}
	return []request{r}, nil
}

// discord takes 2,000 characters. Inside a code block, only a backtick means anything.
func discord(p provider, e Event) ([]request, error) {
	address := *p.address
	address.Path, address.RawPath = strings.TrimSuffix(strings.TrimSuffix(address.Path, "/"), "/slack"), ""
	query := address.Query()
	// Otherwise it answers before it knows whether the message is saved.
	query.Set("wait", "true")
	address.RawQuery = query.Encode()
	return []request{post(&address, fields{
		"username": clip(cmp.Or(p.username, e.ReportingController), 80), "allowed_mentions": fields{"parse": []string{}},
		"content": "```\n" + strings.ReplaceAll(e.plain(2000), "`", "'") + "\n```",
	})}, nil
}

// googleChat takes 32,000 bytes. The text of a card is HTML, and has no mentions.
func googleChat(p provider, e Event) ([]request, error) {
	paragraph := func(text string) fields {
		return fields{"textParagraph": fields{"text": strings.ReplaceAll(html.EscapeString(text), "\n", "<br>")}}
	}
	widgets := []fields{paragraph(clip(e.Message, 1400))}
	if facts := e.facts(); facts != "" {
		widgets = append(widgets, paragraph(clip(facts, 700)))
	}
	return []request{post(p.address, fields{"cardsV2": []fields{{"cardId": "event", "card": fields{
		"header":   fields{"title": html.EscapeString(e.subject()), "subtitle": html.EscapeString(e.either("✗ ", "✓ ") + e.description())},
		"sections": []fields{{"widgets": widgets}},
	}}}})}, nil
}

// telegram takes 4,096 characters. Only in a pre entity, whose length is in UTF-16, does it make no link of a name.
func telegram(p provider, e Event) ([]request, error) {
	text := e.plain(4096)
	chat, thread, threaded := strings.Cut(p.channel, ":")
	payload := fields{"chat_id": chat, "text": text, "entities": []fields{{"type": "pre", "offset": 0, "length": len(utf16.Encode([]rune(text)))}}}
	payload["link_preview_options"] = fields{"is_disabled": true}
	if threaded {
		id, err := strconv.Atoi(thread)
		if err != nil {
			return nil, errors.New("spec.channel has no number after the colon; write it like -1001234:56")
		}
		payload["message_thread_id"] = id
	}
	return []request{post(at(p.address, "bot"+p.token, "sendMessage"), payload)}, nil
}

// matrix takes 64 KiB. The transaction's ID makes a retry harmless, and empty m.mentions keep names from notifying.
func matrix(p provider, e Event) ([]request, error) {
	transaction := sha256.Sum256(fmt.Append(nil, e.InvolvedObject.UID, e.Timestamp.UnixNano(), e.Message))
	address := below(p.address, "_matrix", "client", "v3", "rooms", p.channel, "send", "m.room.message", hex.EncodeToString(transaction[:16]))
	r := post(address, fields{"msgtype": "m.text", "body": e.plain(8000), "m.mentions": fields{}}).bearer(p.token)
	r.method = http.MethodPut
	return []request{r}, nil
}
