steps:
  - switch:
      cases:
        - condition: data.floor < 1 or data.closed == True
          steps:
            - raise: {output_key: bad_floor, message: Floors start at 1}
  - action:
      action_name: desk.find
      output_key: lookup
      delay_config: {milliseconds: 5}
      input_args:
        floors: {FILTER(): {items: [data.floor, data.other_floor]}}
        tag: data.tag
  - try_catch:
      try:
        steps:
          - action: {action_name: desk.hold, output_key: held}
      catch:
        on_status_code: [404]
        steps:
          - script: {output_key: held, code: "'wait' + suffix", input_args: {suffix: "'listed'"}}
  - parallel:
      for:
        each: desk
        in: data.lookup.free.$FILTER(input => input.floor == data.floor)
        output_key: upper
        steps:
          - script: {output_key: label, code: 'f"desk {no}"', input_args: {no: desk.no}}
  - parallel:
      branches:
        - script: {output_key: one, code: "1"}
        - steps: [{script: {output_key: two, code: "2"}}]
  - action:
      action_name: mw.generate_structured_value_action
      output_key: tone
      input_args:
        payload: data.name
        system_prompt: "'Judge the mood.'"
        output_schema: {type: "'object'", properties: {mood: {type: "'string'"}}}
  - return:
      output_mapper:
        held: data.held
        upper: data.upper
        line:
          RENDER():
            template: "{{#desks}}{{no}} on {{floor}}{{^@last}}, {{/@last}}{{/desks}} for {{name}}{{title}}."
            args: {desks: data.lookup.free, name: data.name, title: data.title}
        size: {LOOKUP(): {key: data.floor, mapping: {"1": "'small'"}}}
        gap: if $LENGTH(data.lookup.free) > 1 then data.lookup.free[-1].no-data.lookup.free[0].no else null
        mood: data.tone.generated_output.mood
        both: "[data.one, data.two]"
        note: "'{{kept}}'"
