package bench_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/agentstep/agentstep/test/mock"
)

func joined(count int, separator string, item func(i int) string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, separator)
}

var goods = strings.Fields("Schraube Größe câble joint bracket pallet Ölfilter washer freight discount hinge válvula resin bolt")

// line is a line of a bill, of about 100 bytes.
func line(i int) string {
	random := rand.New(rand.NewPCG(uint64(i), 1))
	return fmt.Sprintf(`{"sku":"A-%d","text":"%s","qty":%d,"net":%d.%02d,"due":"2026-%02d-%02d"}`, 10_000+i,
		joined(3, " ", func(int) string { return goods[random.IntN(len(goods))] }), 1+i%9, 1+random.IntN(900), random.IntN(100), 1+i%12, 1+i%28)
}

func bill(lines int) string { return `{"rate":1.24,"lines":[` + joined(lines, ",", line) + `]}` }

func prose(lines int) string {
	return strings.NewReplacer(`"`, "", "{", "", "}", "").Replace(joined(lines, "\n", line))
}

const done = "all-is-done"

func agent(members string) string { return `{"name":"Work","agent":{"model":"@",` + members + `}}` }

// calling is an agent step that calls a tool once a round.
func calling(tool string, rounds, resultLines int) job {
	j := job{steps: agent(fmt.Sprintf(`"prompt":"Check {{input}}","tools":[%q],"maxIterations":%d,"outputSchema":[{"name":"note"}]`, tool, rounds+2)), input: bill(20), want: done}
	j.result = `{"id":"` + found + `","bill":` + bill(resultLines) + `}`
	for round := range rounds {
		j.replies = append(j.replies, mock.Reply{Calls: []mock.Call{{Name: strings.Replace(tool, ".", "__", 1), Arguments: fmt.Sprintf(`{"id":%d}`, round)}}})
	}
	j.replies = append(j.replies, mock.Reply{Text: `{"note":"` + done + `"}`})
	return j
}

func answering(members, input, answer string) job {
	return job{steps: agent(members), input: input, replies: []mock.Reply{{Text: answer}}, want: done, leastSent: len(input)}
}

// looping runs a step for each line of a bill.
func looping(step string) func(int) job {
	return func(lines int) job {
		return job{steps: `{"name":"L","for":{"in":"input.lines","steps":[{"name":"S",` + step + `}]}}`, flow: `"output":"{{L.length}} lines",`, input: bill(lines), result: line(1), want: fmt.Sprint(lines, " lines")}
	}
}

// computing runs one step on a whole bill.
func computing(step string) func(int) job {
	return func(lines int) job {
		return job{steps: `{"name":"S",` + step + `}`, flow: `"output":"{{S.length}} lines",`, input: bill(lines), want: fmt.Sprint(lines, " lines")}
	}
}

func scoring(members string) func(int) job {
	return func(lines int) job {
		const schema = `{"type":"object","properties":{"note":{"enum":["` + done + `"]},"lines":{"type":"array","items":{"type":"object","properties":{
			"sku":{"type":"string"},"text":{"type":"string"},"qty":{"type":"integer"},"net":{"type":"number"},"due":{"type":"string"}}}}},"required":["note","lines"]}`
		return answering(`"prompt":"Read {{input}}","outputSchema":`+schema+members, mock.Quote(prose(20*lines)), `{"note":"`+done+`","lines":[`+joined(lines, ",", line)+`]}`)
	}
}

type feature struct {
	// name ends with what size counts.
	name  string
	size  int
	build func(size int) job
}

func features(b *testing.B) (all []feature) {
	for _, wire := range []string{mock.Chat, mock.Responses, mock.Anthropic} {
		for _, stream := range []bool{false, true} {
			all = append(all, feature{fmt.Sprint(wire, map[bool]string{true: " streamed"}[stream], " lines"), 20, func(lines int) job {
				j := calling("@.read", 1, lines)
				j.wire, j.stream, j.input, j.replies[1].Text = wire, stream, bill(lines), `{"note":`+mock.Quote(prose(lines/2)+done)+`}`
				return j
			}})
		}
	}
	for _, tool := range []string{"@.read", "@.idempotent", "@.write", "@mcp.find", "@api.find"} {
		all = append(all, feature{"tool " + strings.Trim(tool, "@.") + " rounds", 3, func(rounds int) job { return calling(tool, rounds, 20) }})
	}
	for _, own := range [][2]string{{"action", `"@.read"`}, {"flow", `"@-child"`}, {"agent", `"helper"`}} {
		all = append(all, feature{"tool " + own[0] + " rounds", 3, func(rounds int) job {
			j := calling("own", rounds, 20)
			j.flow = fmt.Sprintf(`"tools":{"own":{"description":"Finds.",%q:%s,"params":["id"]}},`, own[0], own[1])
			if own[0] == "agent" {
				j.flow += `"agents":{"helper":{"model":"@fixed","systemPrompt":"Help."}},`
			}
			return j
		}})
	}
	return append(all, []feature{
		{"tool result lines", 2000, func(lines int) job { return calling("@.read", 1, lines) }},
		{"template lines", 500, func(lines int) job {
			j := answering(`"prompt":"{{#each input.lines}}{{this.sku}}: {{#if this.qty > 1}}{{this.qty * this.net}}{{else}}{{this.price ?? this.net}}{{/if}}\n{{/each}}"`, bill(lines), done)
			j.leastSent = lines * len("A-10000: 1.00")
			return j
		}},
		{"schema fields", 50, func(fields int) job {
			return answering(`"prompt":"Fill in.","outputSchema":[`+joined(fields, ",", func(i int) string { return fmt.Sprintf(`{"name":"f%d","description":"Box %[1]d of the form"}`, i) })+`]`,
				"", `{`+joined(fields, ",", func(i int) string { return fmt.Sprintf(`"f%d":%q`, i, done) })+`}`)
		}},
		{"scanned PDF KB", 600, func(kilobytes int) job {
			j, side := answering(`"prompt":"Read.","documents":[{"file":"{{input.bill}}"}]`, "", done), 1
			for side*side < kilobytes*1000 {
				side++
			}
			j.wire, j.file, j.leastSent = mock.Anthropic, mock.PDF(b, side, ""), side*side
			return j
		}},
		{"PDF as text pages", 5, func(pages int) job {
			j := answering(`"prompt":"Read.","documents":[{"file":"{{input.bill}}"}]`, "", done)
			j.file = mock.PDF(b, 0, strings.Split(joined(pages, "\f", func(int) string { return prose(30) }), "\f")...)
			j.leastSent = pages * len(prose(30))
			return j
		}},
		{"ungated score lines", 10, scoring("")},
		{"gated score lines", 10, scoring(`,"requiredConfidence":"MED","confidence":{"signals":["grounding","checks","agreement"],"checks":["structured.lines.length > 0"]}`)},
		{"mapper lines", 1000, computing(`"transform":{"mapper":{"MAP()":{"items":{"SORT()":{"items":"input.lines","key":"item.net"}},"converter":{"sku":"item.sku.$LOWERCASE()","gross":"item.net * input.rate"}}}}`)},
		{"JavaScript lines", 1000, computing(`"script":{"code":"return input.lines.map(l => ({sku: l.sku, gross: l.net * input.rate}))"}`)},
		{"Python lines", 1000, computing(`"script":{"language":"python","code":"[{'sku': l['sku'], 'gross': l['net'] * input['rate']} for l in input['lines']]"}`)},
		{"loop of mappers items", 100, looping(`"transform":{"mapper":"item.net * input.rate"}`)},
		{"loop of scripts items", 100, looping(`"script":{"code":"return item.net * input.rate"}`)},
		{"loop of tools items", 100, looping(`"tool":{"name":"@.read","args":{"id":"{{item.sku}}"}}`)},
		{"data table items", 100, looping(`"tool":{"name":"data_table.upsert","args":{"table":"@","matchKey":"sku","data":"{{item}}"}}`)},
		{"workspace items", 100, looping(`"tool":{"name":"write_file","args":{"path":"{{item.sku}}","content":"{{item.text}}"}}`)},
	}...)
}

// BenchmarkFeature times one run at a time, with the mocks' time.
func BenchmarkFeature(b *testing.B) {
	s := serve(b)
	for _, f := range features(b) {
		sized(b, f.name, f.size, func(b *testing.B, size int) { f.build(size).on(b, s).reportEachInterface(b) })
	}
}

func BenchmarkFourProcesses(b *testing.B) {
	s := serveApart(b)
	sized(b, "rounds", 3, func(b *testing.B, rounds int) { calling("@.write", rounds, 20).on(b, s).reportEachInterface(b) })
	sized(b, "tool result lines", 2000, func(b *testing.B, lines int) { calling("@.read", 1, lines).on(b, s).reportEachInterface(b) })
}
