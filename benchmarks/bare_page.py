"""The baseline for page speed: a Gradio page that holds one static table of 20 rows."""

import gradio as gr

with gr.Blocks(analytics_enabled=False) as page:
    gr.Dataframe([[f"detector {row}", 0.9, 0.8, 0.7, 0.6] for row in range(20)], headers=["name", *"ABCD"])

page.launch(ssr_mode=False)
